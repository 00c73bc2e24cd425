//! `render` against a real kubelet, on seeded random configurations.

use std::sync::atomic::{AtomicU64, Ordering};

use super::kubelet::{Bench, Outcome};
use super::random;
use crate::harness::Lab;

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

fn disagreement(real: &Outcome, rendered: &Outcome) -> Option<String> {
    match (real, rendered) {
        (Err(_), Err(_)) => None,
        (Err(why), Ok(_)) => Some(format!("the kubelet exited, which render missed:\n{why}")),
        (Ok(_), Err(why)) => Some(format!("the kubelet started, but render said:\n{why}")),
        (Ok(real), Ok(rendered)) => {
            let mut keys = [real, rendered].into_iter().flat_map(|side| side.as_object().unwrap().keys());
            let key = keys.find(|key| real.get(key) != rendered.get(key))?;
            Some(format!("{key} is {}, but render said {}", real[key], rendered[key]))
        }
    }
}

#[test]
fn render_agrees_with_the_kubelet_on_random_configurations() {
    let (first, count) = (number("DIFFERENTIAL_SEED", 0), number("DIFFERENTIAL_COUNT", 12));
    let lab = Lab::borrow(number("DIFFERENTIAL_NODES", 1) as usize);
    let [next, started, wrong] = [first, 0, 0].map(AtomicU64::new);
    std::thread::scope(|scope| {
        for node in &lab.nodes {
            scope.spawn(|| {
                let bench = Bench::on(node);
                let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for seed in seeds.take_while(|seed| *seed < first + count) {
                    let case = random::case(seed);
                    let (real, rendered) = bench.compare(&case);
                    started.fetch_add(real.is_ok().into(), Ordering::Relaxed);
                    if let Some(found) = disagreement(&real, &rendered) {
                        println!("DIFFERENTIAL_SEED={seed} on {}\n{case}{found}\n", bench.version);
                        wrong.fetch_add(1, Ordering::Relaxed);
                    }
                }
            });
        }
    });
    let [started, wrong] = [started, wrong].map(AtomicU64::into_inner);
    println!("{count} cases: the kubelet started on {started}, and render disagreed on {wrong}");
    assert_eq!(wrong, 0);
}
