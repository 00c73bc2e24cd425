//! A CEL expression over a node's size and labels.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{EntryExpr, Expr};
use cel::objects::Key;
use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

use super::machine::{Machine, Measure};
use crate::kubelet::schema::did_you_mean;
use crate::reference::selector::Labels;

const LONGEST: usize = 1000;
const DEEPEST: u16 = 32;
/// The generated parser takes up to 200 kB a level, and a main thread may have only 1 MB.
const PARSER_STACK: usize = 16 << 20;
pub(super) const LABELS: &str = "labels";
/// Names that are no variables.
const BUILT_IN: [&str; 8] = ["math", "bool", "double", "int", "list", "map", "string", "uint"];

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // It can fail only on a name that is taken, and the tests use its functions.
    let _ = environment.add_extension(cel::extensions::math);
    Arc::new(environment)
});

#[derive(Debug)]
pub struct Expression {
    tree: IdedExpr,
    variables: Vec<String>,
}

/// A message, and its mend.
pub type Complaint = (String, Option<String>);

pub(super) enum Failure {
    Unreported(Measure),
    NoLabel(Complaint),
    Other(Complaint),
}

impl Expression {
    /// A loop cannot hold another, so the length bounds what an evaluation costs.
    pub fn compile(source: &str) -> Result<Self, Complaint> {
        if source.len() > LONGEST {
            return Err((format!("it is longer than the limit of {LONGEST} bytes"), None));
        }
        let parse = || ENVIRONMENT.parser().max_recursion_depth(DEEPEST).parse(source);
        let parsed = std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse).ok()?.join().ok()
        });
        let tree = parsed.ok_or(("it could not be parsed".to_owned(), None))?.map_err(|errors| {
            let first = errors.errors.first();
            let at = first.map_or(0, |error| error.pos.1);
            match errors.errors.iter().any(|error| error.to_string().to_lowercase().contains("recursion")) {
                true => too_deep(),
                false => {
                    let mend = "text needs quotes inside the expression: `string(2 * cpu) + 'Gi'`";
                    (format!("it is not valid CEL at character {at}"), Some(mend.to_owned()))
                }
            }
        })?;
        let mut variables = Vec::new();
        inspect(&tree, 0, None, &mut variables)?;
        Ok(Self { tree, variables })
    }

    pub(super) fn reads(&self, name: &str) -> bool {
        self.variables.iter().any(|variable| variable == name)
    }

    pub(super) fn evaluate(&self, machine: Machine, labels: &Labels) -> Result<Value, Failure> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for measure in Measure::ALL.into_iter().filter(|measure| self.reads(measure.name())) {
            context
                .add_variable_from_value(measure.name(), machine.get(measure).map_err(Failure::Unreported)?);
        }
        if self.reads(LABELS) {
            context.add_variable_from_value(LABELS, labels.clone().into_iter().collect::<HashMap<_, _>>());
        }
        let value = context.resolve(&self.tree).map_err(|error| self.explain(error))?;
        json(&value)
            .ok_or_else(|| Failure::Other(("its result is nothing that a file can hold".to_owned(), None)))
    }

    fn explain(&self, error: ExecutionError) -> Failure {
        let (message, mend) = match error {
            ExecutionError::NoSuchKey(key) if self.reads(LABELS) => {
                let mend = format!("ask first with `'{key}' in labels`, or give the layer a selector");
                return Failure::NoLabel((format!("there is no label {key}"), Some(mend)));
            }
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
                ("it divides by zero".to_owned(), None)
            }
            ExecutionError::Overflow(..) => ("a number overflows".to_owned(), None),
            ExecutionError::UndeclaredReference(name) => (
                format!("there is no function {name}"),
                Some("the smaller of two is `math.least(a, b)`, the larger `math.greatest(a, b)`"),
            ),
            ExecutionError::NoSuchOverload(_)
            | ExecutionError::UnsupportedBinaryOperator(..)
            | ExecutionError::ValuesNotComparable(..) => (
                "it mixes types".to_owned(),
                Some("CEL converts nothing by itself: use int(), double() or string()"),
            ),
            other => (other.to_string(), None),
        };
        Failure::Other((message, mend.map(str::to_owned)))
    }
}

fn too_deep() -> Complaint {
    (format!("it nests deeper than the limit of {DEEPEST} levels"), None)
}

/// Gathers the variables. `bound` holds those of the loop that this stands in.
fn inspect(
    tree: &IdedExpr,
    depth: u16,
    bound: Option<&[&str]>,
    found: &mut Vec<String>,
) -> Result<(), Complaint> {
    let entries = |entry: &'_ EntryExpr| match entry {
        EntryExpr::MapEntry(entry) => vec![entry.key.clone(), entry.value.clone()],
        EntryExpr::StructField(field) => vec![field.value.clone()],
    };
    let mut within = |tree: &IdedExpr, bound: Option<&[&str]>| inspect(tree, depth + 1, bound, found);
    match &tree.expr {
        _ if depth > DEEPEST => Err(too_deep()),
        Expr::Call(call) => {
            call.target.as_deref().into_iter().chain(&call.args).try_for_each(|it| within(it, bound))
        }
        Expr::List(list) => list.elements.iter().try_for_each(|item| within(item, bound)),
        Expr::Map(map) => {
            map.entries.iter().flat_map(|it| entries(&it.expr)).try_for_each(|it| within(&it, bound))
        }
        Expr::Select(select) => within(&select.operand, bound),
        Expr::Struct(_) => Err(("it makes a message, which no field takes".to_owned(), None)),
        Expr::Comprehension(_) if bound.is_some() => {
            Err(("it has a loop in a loop or over one, which is beyond the limit of cost".to_owned(), None))
        }
        Expr::Comprehension(it) => {
            let names = [it.iter_var.as_str(), it.iter_var2.as_deref().unwrap_or_default(), &it.accu_var];
            let parts = [&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result];
            parts.into_iter().try_for_each(|part| within(part, Some(&names)))
        }
        Expr::Ident(name) if BUILT_IN.iter().chain(bound.unwrap_or_default()).any(|it| it == name) => Ok(()),
        Expr::Ident(name) => {
            let known: Vec<_> = Measure::ALL.into_iter().map(Measure::name).chain([LABELS]).collect();
            if known.contains(&name.as_str()) {
                found.push(name.clone());
                return Ok(());
            }
            let all = || format!("use {}; text needs quotes inside the expression", known.join(", "));
            Err((
                format!("there is no variable {name}"),
                Some(did_you_mean(name, known.clone()).unwrap_or_else(all)),
            ))
        }
        Expr::Literal(_) | Expr::Unspecified => Ok(()),
    }
}

fn json(value: &cel::Value) -> Option<Value> {
    Some(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(value) => (*value).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => serde_json::Number::from_f64(*number)?.into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(json).collect::<Option<_>>()?,
        cel::Value::Map(map) => {
            let entry = |(key, value): (&Key, _)| match key {
                Key::String(key) => Some((key.to_string(), json(value)?)),
                _ => None,
            };
            let mut entries: serde_json::Map<_, _> = map.map.iter().map(entry).collect::<Option<_>>()?;
            entries.sort_keys();
            entries.into()
        }
        _ => return None,
    })
}
