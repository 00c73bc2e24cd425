#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| kubeletcfg_fuzz::answers::any_host(bytes));
