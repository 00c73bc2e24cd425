//! Seeded random files and flags for a kubelet.

use fastrand::Rng;

use super::kubelet::{Case, HEADER};

const DROP_IN_NAMES: [&str; 8] =
    ["10-a.conf", "9-b.conf", "a.conf", "a/z.conf", ".hidden.conf", "B.conf", "20-c.yaml", "30-d.conf.bak"];

/// Top-level lines of YAML, or flags.
#[derive(Clone)]
struct Setting {
    text: String,
    is_risky: bool,
}

fn settings() -> Vec<Setting> {
    let mut settings = Vec::new();
    for line in include_str!("settings.txt").lines().filter(|line| !line.starts_with('#')) {
        let key = line.trim_start_matches('!').split(": ").next().unwrap();
        for alternative in line.split(" | ") {
            let text = alternative.strip_prefix('!').unwrap_or(alternative);
            let has_key = text.split_once(": ").is_some_and(|(start, _)| !start.contains(['{', '[', '"']));
            let text = if has_key || line.starts_with('-') {
                text.replace(" && ", "\n")
            } else {
                format!("{key}: {text}")
            };
            settings.push(Setting { text, is_risky: alternative.starts_with('!') });
        }
    }
    settings
}

/// The same seed always gives the same case. Consecutive seeds go through every setting in turn.
pub fn case(seed: u64) -> Case {
    let (mut rng, settings) = (Rng::with_seed(seed), settings());
    let mut chosen = vec![&settings[(seed.wrapping_mul(7919) % settings.len() as u64) as usize]];
    for _ in 0..rng.usize(0..8) {
        let drawn = std::iter::repeat_with(|| (rng.choice(&settings).unwrap(), rng.u8(..40) == 0));
        chosen.extend(
            drawn.filter(|(setting, lucky)| !setting.is_risky || *lucky).map(|(setting, _)| setting).take(1),
        );
    }
    // Layers and repeats only matter when they meet on one field.
    for _ in 0..rng.usize(0..3) {
        let key = rng.choice(&chosen).unwrap().text.split([':', '=']).next().unwrap();
        let rivals = settings.iter().filter(|setting| !setting.is_risky && setting.text.starts_with(key));
        chosen.extend(rng.choice(rivals.collect::<Vec<_>>()));
    }

    let mut names = DROP_IN_NAMES;
    rng.shuffle(&mut names);
    let has_drop_ins = rng.u8(..5) < 2;
    let mut bodies = vec![String::new(); if has_drop_ins { rng.usize(1..5) } else { 1 }];
    let mut flags = Vec::new();
    for setting in chosen {
        if setting.text.contains(": ") {
            let file = rng.usize(..bodies.len());
            bodies[file] += &format!("{}\n", setting.text);
        } else {
            flags.extend(setting.text.split(' ').map(str::to_owned));
        }
    }
    let paths = std::iter::once("config.yaml".to_owned()).chain(names.map(|name| format!("config.d/{name}")));
    let files = paths.zip(&bodies).map(|(path, body)| (path, spelled(&mut rng, body))).collect();
    Case { files, has_drop_ins, flags }
}

fn spelled(rng: &mut Rng, body: &str) -> Vec<u8> {
    let yaml = format!("{HEADER}{body}");
    // Another parser's reading of the text is just as good a case.
    let tree = serde_yaml::from_str::<serde_json::Value>(&yaml).ok();
    match (rng.u8(..16), tree) {
        (0, Some(tree)) => tree.to_string().into_bytes(),
        (1, Some(tree)) => serde_json::to_vec_pretty(&tree).unwrap(),
        (2, Some(tree)) => format!("\u{feff}{tree}").into_bytes(),
        (3 | 4, Some(tree)) => serde_yaml::to_string(&tree).unwrap().into_bytes(),
        (5, _) => format!("---\n# größe\n{body}{HEADER}---\nmaxPods: [\n").replace('\n', "\r\n").into_bytes(),
        (6, _) => format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => yaml.into_bytes(),
    }
}
