//! What a run has done, as counts of faults for its report and as a list of events for a failure.

use std::collections::BTreeMap;
use std::fmt;

use super::disk::Stage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Kind {
    Kill,
    PowerCutDiscarding,
    PowerCutTearing,
    FullDisk,
    FailedSync,
    FlippedBit,
    ClockJump,
    Cut,
    Stall,
    BlackHole,
    Deletes,
    Retention,
    Backup,
    HeavyQueries,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub kind: Kind,
    pub at_device: bool,
    /// `None` for a fault that did not wait for one.
    pub stage: Option<Stage>,
}

#[derive(Default)]
pub struct Stats {
    faults: BTreeMap<Fault, u64>,
    pub events: Vec<String>,
    pub checks: u64,
    pub points: u64,
    pub extras: u64,
    /// Points of `write_now` that got their times, and those whose boots ended too soon.
    pub placed: u64,
    pub unplaced: u64,
    pub deletes: u64,
    pub queued: u64,
    pub exactly_once: u64,
    pub retained: u64,
    pub commands: u64,
    pub flips_among_messages: u64,
    pub erased_while_ahead: u64,
    pub losses_accepted: u64,
    flips_reported: u64,
    flips_with_loss: u64,
    lost_to_flips: u64,
}

impl Stats {
    pub fn note(&mut self, event: String) {
        self.events.push(format!("{} {event}", jiff::Timestamp::now()));
    }

    pub fn count(&mut self, fault: Fault) {
        *self.faults.entry(fault).or_default() += 1;
        self.note("took effect".into());
    }

    pub fn count_flip(&mut self, is_reported: bool, lost: u64) {
        self.flips_reported += u64::from(is_reported);
        self.flips_with_loss += u64::from(lost > 0);
        self.lost_to_flips += lost;
    }

    pub fn faults(&self) -> u64 {
        self.faults.values().sum()
    }

    pub fn add(&mut self, other: &Self) {
        for (&fault, count) in &other.faults {
            *self.faults.entry(fault).or_default() += count;
        }
        self.checks += other.checks;
        self.points += other.points;
        self.extras += other.extras;
        self.placed += other.placed;
        self.unplaced += other.unplaced;
        self.deletes += other.deletes;
        self.queued += other.queued;
        self.exactly_once += other.exactly_once;
        self.commands += other.commands;
        self.retained += other.retained;
        self.flips_among_messages += other.flips_among_messages;
        self.erased_while_ahead += other.erased_while_ahead;
        self.losses_accepted += other.losses_accepted;
        self.flips_reported += other.flips_reported;
        self.flips_with_loss += other.flips_with_loss;
        self.lost_to_flips += other.lost_to_flips;
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const STAGES: [Option<Stage>; 5] = [
            Some(Stage::Write),
            Some(Stage::Checkpoint),
            Some(Stage::Merge),
            Some(Stage::Recovery),
            None,
        ];
        let mut rows = BTreeMap::<_, [u64; STAGES.len()]>::new();
        for (fault, count) in &self.faults {
            let row = rows.entry((fault.kind, fault.at_device)).or_default();
            row.iter_mut()
                .zip(STAGES)
                .filter(|(_, stage)| *stage == fault.stage)
                .for_each(|(cell, _)| *cell = *count);
        }
        write!(formatter, "{:28}", "fault")?;
        for title in ["write", "checkpoint", "merge", "recovery", "any time", "all"] {
            write!(formatter, "{title:>11}")?;
        }
        for ((kind, at_device), counts) in rows {
            let end = if at_device { "device" } else { "gateway" };
            write!(formatter, "\n{:28}", format!("{kind:?}, {end}"))?;
            for count in counts.into_iter().chain([counts.iter().sum()]) {
                write!(formatter, "{count:11}")?;
            }
        }
        let Self { checks, points, placed, unplaced, extras, deletes, erased_while_ahead, .. } =
            self;
        let Self { flips_reported, flips_with_loss, lost_to_flips, losses_accepted, .. } = self;
        let Self { queued, exactly_once, retained, commands, flips_among_messages, .. } = self;
        write!(
            formatter,
            "
{} faults, and {checks} comparisons with the ledgers
acknowledged: {points} timed points, {extras} untimed or rejected, {deletes} deletes
stamped with an uptime: {placed} points at their true times, and {unplaced} kept as rejects
acknowledged as a broker: {queued} messages for two sessions, {exactly_once} of them at QoS 2; {retained} retained; {commands} commands
retention erased {erased_while_ahead} times while the clock was ahead
{flips_reported} flipped bits were reported; {flips_with_loss} of them cost data, {lost_to_flips} writes in all
{flips_among_messages} times, reported damage cost sessions or their messages
{losses_accepted} losses were recorded and accepted",
            self.faults()
        )
    }
}
