use super::*;
use crate::node::unit_start;
use crate::record::node::{DropIns, sample};
use crate::record::reading::Reading;

const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

/// A node with this main file, these flags in its unit and in `/env`, and these drop-ins.
fn node(main: &str, [in_unit, in_file]: [&str; 2], drop_ins: &[&str]) -> HostState {
    let unit = sample::unit(&format!("{in_unit} $A"), &[("/env", &format!("A=\"{in_file}\"\n"))]);
    let start = unit_start(&unit).unwrap();
    let args = Vec::from_iter(start.command.args[1..].iter().map(String::as_str));
    let mut host = sample::host(&format!("{HEADER}{main}"), &args);
    let Reading::Seen(next) = &mut host.next else { unreachable!() };
    (next.unit_files, next.flag_files) = (Some(unit.into()), start.flag_files);
    next.version = Reading::Unknown("not read".to_owned());
    let file = |(number, text): (usize, &&str)| HostFile {
        path: format!("/d/{number}.conf"),
        link_target: None,
        content: Content::of(&format!("{HEADER}{text}")),
    };
    let files = drop_ins.iter().enumerate().map(file).collect();
    host.drop_ins = (!drop_ins.is_empty()).then(|| DropIns { dir: "/d".into(), exists: true, files });
    host
}

fn prepare(host: &HostState, from: u16, to: u16, allows_harm: bool) -> (Vec<String>, Preparation) {
    let info = NodeInfo { kubelet_version: format!("v1.{from}.0"), ..sample::info("node") };
    let preparation = Preparation::new(&info, host, Version::minor(to), allows_harm).unwrap();
    let text = |(_, it): &(String, Content)| String::from_utf8_lossy(it.bytes().unwrap()).replace(HEADER, "");
    (preparation.target.written(host).iter().map(text).collect(), preparation)
}

fn commands(preparation: &Preparation) -> Vec<Option<Next>> {
    preparation.blockers.iter().map(|hint| hint.command.clone()).collect()
}

#[test]
fn a_feature_gate_is_removed_from_every_layer_and_the_others_stay() {
    let flags = "--v=2 --feature-gates=CPUManager=true,MemoryQoS=true --register-schedulable=true";
    let host = node(
        "featureGates:\n  CPUManager: true\n  MemoryQoS: true # kept\n",
        ["", flags],
        &["featureGates: {KMSv2: true}\n", "maxPods: 50\n", "featureGates: {CPUManager: true}\n"],
    );
    let (written, preparation) = prepare(&host, 30, 34, false);
    let expected = [
        "featureGates:\n  MemoryQoS: true # kept\n",
        "featureGates: {}\n",
        "featureGates: {}\n",
        "A=\"--v=2 --feature-gates=MemoryQoS=true\"\n",
    ];
    assert_eq!(written, expected);
    assert_eq!(preparation.blockers, []);
}

#[test]
fn a_flag_with_a_field_moves_to_the_file_and_a_vendors_own_settings_stay() {
    let host = node("featureGates: {VendorsOwn: true}\n", ["", "--iptables-drop-bit=9 --vendors-own=1"], &[]);
    let (written, preparation) = prepare(&host, 30, 31, false);
    assert_eq!(
        written,
        ["featureGates: {VendorsOwn: true}\niptablesDropBit: 9\n", "A=\"--vendors-own=1\"\n"]
    );
    assert_eq!(preparation.blockers, []);
}

#[test]
fn what_changes_the_kubelets_behavior_is_left_with_its_command() {
    let set =
        |setting: &str, writes_auto| Some(Next::SetOnChosen { setting: setting.to_owned(), writes_auto });
    let mut host = node(
        "featureGates: {InPlacePodVerticalScaling: false}\n",
        ["", "--pod-infra-container-image=a"],
        &[],
    );
    host.facts.cgroup_version = 1;
    let (written, preparation) = prepare(&host, 34, 35, true);
    assert_eq!(written, ["A=\"\"\n"]);
    for command in
        [set("featureGates[InPlacePodVerticalScaling]=null", true), set("failCgroupV1=false", false)]
    {
        assert!(commands(&preparation).contains(&command), "{:?}", preparation.blockers);
    }

    let host = node("", ["", "--keep-terminated-pod-volumes"], &[]);
    let (written, preparation) = prepare(&host, 30, 31, false);
    assert_eq!(written, [""; 0]);
    assert_eq!(
        commands(&preparation),
        [Some(Next::PrepareFor { version: "1.31".into(), allows_harm: true })]
    );
    let (written, preparation) = prepare(&host, 30, 31, true);
    assert_eq!((written.len(), preparation.risks.len(), preparation.blockers.len()), (1, 1, 0));
}

#[test]
fn a_flag_in_the_unit_is_named_and_not_edited() {
    let (written, preparation) = prepare(&node("", ["--pod-infra-container-image=a", ""], &[]), 34, 35, true);
    assert_eq!((written.len(), commands(&preparation)), (0, vec![None]));
    assert!(preparation.blockers[0].words.contains("daemon-reload"), "{:?}", preparation.blockers);
}
