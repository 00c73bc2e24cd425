//! The questions of a rollout.

use crate::cli::ui;
use crate::operation::rollout::{Answer, Question};
use crate::report::text::count;

type Choices = &'static [(&'static str, Answer)];

const FOR_A_FLEET: Choices = &[("yes", Answer::Yes), ("no", Answer::No), ("each", Answer::EachNode)];
const FOR_A_NODE: Choices =
    &[("yes", Answer::Yes), ("no", Answer::No), ("all", Answer::AllRemaining), ("quit", Answer::Quit)];

pub async fn ask(question: Question<'_>) -> Answer {
    let for_a_fleet = |text: String| (format!("{text}? [y]es, [N]o, [e]ach node"), FOR_A_FLEET);
    let (text, choices) = match question {
        Question::Plan(nodes) => for_a_fleet(format!("Go ahead on {}", count(nodes, "node"))),
        Question::AfterCanaries(nodes) => {
            for_a_fleet(format!("The canaries are done. Go on to {}", count(nodes, "more node")))
        }
        Question::Node(plan) => {
            (format!("Go ahead on {}? [y]es, [N]o, [a]ll remaining, [q]uit", plan.info.name), FOR_A_NODE)
        }
    };
    tokio::task::spawn_blocking(move || prompt(&text, choices)).await.unwrap_or(Answer::Quit)
}

/// Reads a whole line, so that no stray key agrees to anything, and the terminal's mode never changes.
fn prompt(question: &str, choices: Choices) -> Answer {
    loop {
        let Ok(line) = dialoguer::Input::<String>::new().with_prompt(question).allow_empty(true).interact()
        else {
            return Answer::Quit;
        };
        let line = line.trim().to_lowercase();
        match choices.iter().find(|(word, _)| line == *word || line == word[..1]) {
            Some(&(_, answer)) => return answer,
            None if line.is_empty() => return Answer::No,
            None => {
                let letters: Vec<_> = choices.iter().map(|(word, _)| &word[..1]).collect();
                ui::note(&format!("Please answer with one of {}.", letters.join(", ")));
            }
        }
    }
}
