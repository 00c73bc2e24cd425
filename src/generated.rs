//! Pages of docs/ that are made from the code.

#[track_caller]
pub fn assert_current(page: &str, text: &str) {
    let path = format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|written| written.replace("\r\n", "\n") == text);
    assert!(is_current, "docs/{page} is stale; run: UPDATE_DOCS=1 cargo test --lib current");
}
