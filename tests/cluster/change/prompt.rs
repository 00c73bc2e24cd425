//! The question, in a pseudo-terminal.

use rexpect::process::WaitStatus;
use rexpect::session::PtySession;

use crate::harness::{Lab, Node, Run};

fn at_the_prompt(lab: &Lab, node: &Node) -> PtySession {
    lab.write("reference.yaml", "maxPods: 53");
    let mut terminal = lab.terminal(format!("apply -f reference.yaml {node} --soak 2s"));
    terminal.exp_string("\x1b[32m+maxPods: 53").unwrap();
    terminal.exp_string("Go ahead").unwrap();
    assert_eq!(lab.our_pods(node), [""; 0], "a prompt that is left overnight must hold nothing");
    terminal
}

/// All that is printed from here on, and the exit code.
fn end(mut terminal: PtySession) -> (String, i32) {
    let rest = terminal.exp_eof().unwrap();
    let WaitStatus::Exited(_, code) = terminal.process().wait().unwrap() else { panic!("killed: {rest}") };
    (rest, code)
}

#[test]
fn only_a_yes_with_enter_changes_the_node() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let before = (node.config(), node.invocation());
    for no in ["n", "", "q"] {
        let mut terminal = at_the_prompt(&lab, node);
        terminal.send_line(no).unwrap();
        let (rest, code) = end(terminal);
        assert!(code == 1 && rest.contains("not started"), "{rest}");
    }

    let mut terminal = at_the_prompt(&lab, node);
    let held = terminal.process().get_file_handle().unwrap();
    terminal.send("y").unwrap();
    terminal.send_control('c').unwrap();
    let rest = terminal.exp_string("not started").unwrap();
    let modes = Run::of(std::process::Command::new("stty").arg("-a").stdin(held));
    assert!(
        ["icanon", "isig"].iter().all(|mode| modes.stdout.split_whitespace().any(|it| it == *mode)),
        "{modes}"
    );
    assert!(rest.rfind("\x1b[?25l") <= rest.rfind("\x1b[?25h"), "the cursor stays hidden");
    assert_eq!(end(terminal).1, 1);
    assert_eq!((node.config(), node.invocation()), before);
    assert_eq!(lab.our_pods(node), [""; 0]);

    let mut terminal = at_the_prompt(&lab, node);
    terminal.send_line("y").unwrap();
    let (rest, code) = end(terminal);
    assert!(code == 0 && rest.contains("applied"), "{rest}");
    assert_eq!(node.configz()["maxPods"], 53);
}
