use crate::cli::ui;
use crate::error::Result;
use crate::kubelet::{FieldPath, schema};
use crate::reference::folder::no_such_field;
use crate::report::document::{Document, Format};
use crate::report::explain::{Explained, overview};

/// Tell a field's type, default, flag, versions, risk and gates
///
/// Without a field, or for one that holds others, it lists them. It needs no cluster.
#[derive(clap::Args)]
pub struct Args {
    /// Such as maxPods, 'kubeReserved[cpu]', or a flag without its dashes
    field: Option<FieldPath>,

    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let asked = self.field.as_ref();
        let explain = |field: &schema::Field| {
            let path = match asked {
                Some(entry) if entry.key().is_some() => {
                    (entry.name() == field.name && field.is_map()).then(|| entry.clone())?
                }
                _ => asked
                    .is_none_or(|it| it.contains(&field.path()) || field.flag == Some(it.name()))
                    .then(|| field.path())?,
            };
            Some(Explained::new(path, field))
        };
        let mut fields: Vec<_> = schema::leaves().collect();
        fields.sort_by_key(|field| field.name.to_lowercase());
        let fields: Vec<_> = fields.into_iter().filter_map(explain).collect();
        if let Some(unknown) = asked.filter(|_| fields.is_empty()) {
            return Err(no_such_field(unknown));
        }
        let text = || if let [only] = &fields[..] { only.text() } else { overview(&fields) };
        ui::present(self.output, Document::FieldList { fields: &fields }, text)?;
        Ok(0)
    }
}
