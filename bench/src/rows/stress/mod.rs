//! A store that is old, wide, full or damaged. Each experiment runs once.

mod damage;
mod fleet;
mod queues;
mod reads;
mod space;
mod texts;
mod tools;
mod upkeep;

use super::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment { rows: &["aggregates-memory", "mix-memory"], run: reads::memory },
    Experiment { rows: &["texts-cpu", "texts-files", "texts-memory"], run: texts::one_device },
    Experiment { rows: &["latest-memory"], run: texts::latest },
    Experiment { rows: &["damage-answers", "damage-scrub"], run: damage::run },
    Experiment { rows: &["full-delete", "full-start"], run: space::full_then_delete },
    Experiment { rows: &["full-retention"], run: space::full_then_expire },
    Experiment { rows: &["delete-written", "delete-gone"], run: space::delete_hour },
    Experiment { rows: &["delete-ack", "delete-many"], run: fleet::deletes },
    Experiment { rows: &["retention-disk"], run: space::retention },
    Experiment { rows: &["checkpoint-written", "checkpoint-ack"], run: texts::checkpoint },
    Experiment { rows: &["tagged-memory", "tagged-cpu", "tagged-restart"], run: fleet::tagged },
    Experiment { rows: &["expired-keys"], run: fleet::expired },
    Experiment { rows: &["queues-cpu", "queues-ack", "queues-disk"], run: queues::run },
    Experiment { rows: &["queues-drain"], run: queues::drain },
    Experiment { rows: &["reads-ack"], run: reads::beside_writes },
    Experiment { rows: &["wide-aggregate"], run: reads::wide_aggregate },
    Experiment { rows: &["untimed-disk"], run: space::untimed },
    Experiment { rows: &["kept-cpu", "kept-disk", "kept-reprocess"], run: upkeep::messages },
    Experiment { rows: &["repair-cpu", "repair-ack"], run: upkeep::repairs },
    Experiment { rows: &["backup-lag"], run: upkeep::lag },
];
