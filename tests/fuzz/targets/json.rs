#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let object = [b"{", bytes.strip_prefix(b"{").unwrap_or(bytes)].concat();
    kubeletcfg_fuzz::invariants::any_json(&object);
    kubeletcfg_fuzz::any_file_or_reference(&object);
});
