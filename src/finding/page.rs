//! Generates docs/reference/findings.md from the table.

use super::{Code, Severity};

const INTRODUCTION: &str = "\
# Findings

<!-- Generated. After changing src/finding/table.rs, run: UPDATE_DOCS=1 cargo test --lib current -->

Everything that the plugin finds has a code, such as `wrong-unit`. Text shows the code in brackets, and JSON has it as
`code`. To look one up, run `kubectl kubeletcfg explain wrong-unit`.

If a finding is intended, accept it in `kubeletcfg.yaml`:

```yaml
accept:
- code: read-only-port
  selector: pool=legacy   # or nodes: [NAME]. Without either, the entry covers every node
  reason: the old monitoring agent reads it
  expires: 2027-03-31     # optional
```

`diff` still lists an accepted finding, with your reason, but the finding no longer affects a node's status. It does not trip
the safety gate `harmful`, and `lint` does not warn of it. Accepting a fatal finding never allows a restart that would fail.

| Severity | Meaning |
|---|---|
";

#[test]
fn the_page_is_current() {
    let mut page = INTRODUCTION.to_owned();
    for severity in [Severity::Fatal, Severity::Harmful, Severity::Advice] {
        page += &format!("| {} | {} |\n", severity.name(), severity.meaning());
    }
    let mut rows: Vec<_> = Code::all().map(Code::row).collect();
    rows.sort_by_key(|row| (row.needs as u8, row.severity, row.code.to_string()));
    for group in rows.chunk_by(|one, other| one.needs == other.needs) {
        let (facts, commands) = group[0].needs.words();
        page += &format!("\n## Found in {facts}\n\nThese are checked by {commands}.\n\n");
        page += "| Code | Severity | Meaning |\n|---|---|---|\n";
        page.extend(
            group
                .iter()
                .map(|row| format!("| `{}` | {} | {} |\n", row.code, row.severity.name(), row.meaning)),
        );
    }
    crate::generated::assert_current("reference/findings.md", &page);
}

#[test]
fn a_code_has_the_same_name_in_text_and_in_json() {
    for code in Code::all() {
        assert_eq!(serde_json::json!(code), code.to_string());
        assert_eq!(Code::named(&code.to_string()), Some(code));
    }
}
