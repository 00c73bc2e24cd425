#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| kubeletcfg_fuzz::any_file_or_reference(bytes));
