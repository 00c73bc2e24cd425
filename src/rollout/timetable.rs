//! How long a rollout should take, and how much of that is left.

use std::collections::HashSet;
use std::time::Duration;

use super::waves::Wave;
use crate::plan::NodePlan;

/// What a node's turn takes beside its soak.
const TURN: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Timetable {
    /// How many nodes each has, and how long it should take.
    waves: Vec<(usize, Duration)>,
    /// Planned nodes that no wave takes, as under `--canary-only`.
    left_out: usize,
    started: usize,
    /// Of the waves so far.
    foreseen: Duration,
    spent: Duration,
}

/// As a wave starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub wave: usize,
    pub waves: usize,
    pub done: usize,
    pub nodes: usize,
    pub left: Duration,
}

impl Timetable {
    /// A kubelet that is not restarted has soaked already.
    pub fn new<'a>(
        plans: impl ExactSizeIterator<Item = &'a NodePlan>,
        waves: &[Wave],
        soak: Duration,
    ) -> Self {
        let left_out = plans.len().saturating_sub(waves.iter().map(|wave| wave.nodes.len()).sum());
        let restarted: HashSet<_> = plans.filter(|it| it.restarts).map(|it| &it.info.name).collect();
        let soaks = |wave: &Wave| wave.nodes.iter().any(|node| restarted.contains(node));
        let waves = waves.iter().map(|wave| (wave.nodes.len(), if soaks(wave) { soak + TURN } else { TURN }));
        Self { waves: waves.collect(), left_out, ..Self::default() }
    }

    /// `None` if there are no waves.
    pub fn total(&self) -> Option<Duration> {
        self.waves.iter().map(|(_, time)| *time).reduce(Duration::saturating_add)
    }

    /// `waiting` counts this wave's nodes too. What is left goes at the pace of the waves so far.
    pub fn start_wave(&mut self, waiting: usize) -> Standing {
        let (waiting, nodes) =
            (waiting.saturating_sub(self.left_out).max(1), self.waves.iter().map(|it| it.0).sum());
        let mut covered = 0;
        let to_come = self.waves.iter().rev().take_while(|(size, _)| {
            covered += size;
            covered - size < waiting
        });
        let to_come: Vec<_> = to_come.map(|(_, time)| *time).collect();
        let slowness = if self.foreseen.is_zero() { 1.0 } else { self.spent.div_duration_f64(self.foreseen) };
        let left = Duration::try_from_secs_f64(to_come.iter().sum::<Duration>().as_secs_f64() * slowness);
        self.foreseen += to_come.last().copied().unwrap_or_default();
        self.started += 1;
        Standing {
            wave: self.started,
            waves: self.started + to_come.len().saturating_sub(1),
            done: usize::saturating_sub(nodes, waiting),
            nodes,
            left: left.unwrap_or_default(),
        }
    }

    pub fn end_wave(&mut self, took: Duration) {
        self.spent += took;
    }
}

#[test]
fn the_time_left_follows_the_pace_so_far() {
    let seconds = Duration::from_secs;
    let waves = [1, 2, 4, 3].map(|size| (size, seconds(30))).to_vec();
    let mut timetable = Timetable { waves, ..Timetable::default() };
    assert_eq!(timetable.total(), Some(seconds(120)));
    assert_eq!(
        timetable.start_wave(10),
        Standing { wave: 1, waves: 4, done: 0, nodes: 10, left: seconds(120) }
    );
    timetable.end_wave(seconds(60));
    assert_eq!(
        timetable.start_wave(9),
        Standing { wave: 2, waves: 4, done: 1, nodes: 10, left: seconds(180) }
    );
    timetable.end_wave(seconds(30));
    // The operator has said no to a whole wave.
    assert_eq!(
        timetable.start_wave(3),
        Standing { wave: 3, waves: 3, done: 7, nodes: 10, left: seconds(45) }
    );
}
