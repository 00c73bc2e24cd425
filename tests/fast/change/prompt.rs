//! The question, in a pseudo-terminal.

use crate::stand_in::Lab;

#[test]
fn an_edit_between_the_plan_and_the_yes_refuses_the_change() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let mut terminal =
        lab.write("small.yaml", "maxPods: 50").terminal("apply -f small.yaml node-1 --soak 0s");
    terminal.exp_string("Go ahead").unwrap();
    assert_eq!(lab.our_pods(node), [""; 0], "a prompt that is left overnight must hold nothing");
    let edited = node.set("podPidsLimit: 512").config();
    terminal.send_line("y").unwrap();
    let rest = terminal.exp_eof().unwrap();
    assert!(rest.contains("refused") && rest.contains("has been edited"), "{rest}");
    assert_eq!((node.config(), node.starts()), (edited, 1));
}
