#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| kubeletcfg_fuzz::invariants::any_scalar(text));
