//! Points that are stamped with an uptime get their true times, once, or none at all.

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

/// What the board has written, by the number that each point holds.
#[derive(Default)]
struct Stamps(Vec<(BootId, i64, Timestamp)>);

impl Stamps {
    fn write(&mut self, world: &mut World) {
        world.pass(Duration::from_micros(1));
        let Board { boot, uptime, time, .. } = *world.board.lock();
        let (mut batch, number) = (BatchBuilder::new(false), Value::from(self.0.len()));
        batch.set_boot(Some(boot));
        batch.push("d", Timestamp::from_uptime(uptime), &["n"], &[Reading::from(&number)]);
        let record = Record::new(world.sender.spool.end(), &batch);
        world.sender.spool.append(&mut vec![record]).unwrap();
        world.sender.release();
        world.sender.look_at_system_clock();
        self.0.push((boot, uptime, time));
    }

    /// Each is stored once, within `bound` of its time, or else rejected with its uptime. Returns how many are.
    #[track_caller]
    fn check(&self, world: &World, bound: Duration) -> usize {
        let mut times = BTreeMap::new();
        for ((_, time, _), number) in &world.stored {
            assert_eq!(
                times.insert(number.as_u64().unwrap(), *time),
                None,
                "{number} is there twice"
            );
        }
        for (number, &(boot, uptime, time)) in (0..).zip(&self.0) {
            let is_rejected = world.rejects.contains(&(number.into(), boot, uptime));
            let error =
                times.get(&number).map(|stored| stored.as_nanos().abs_diff(time.as_nanos()));
            assert!(error.is_some() != is_rejected, "{number} is in both places or in none");
            assert!(error < Some(bound.as_nanos() as u64), "{number} is {error:?} ns off");
        }
        self.0.len() - times.len()
    }
}

fn reboot(world: &mut World) {
    let mut board = world.board.lock();
    (board.boot.0, board.uptime, board.is_synchronised) = (board.boot.0 + 1, 0, false);
    drop(board);
    world.restart(true);
}

#[test]
fn each_point_has_one_true_time_or_is_rejected_whatever_is_lost_or_restarted() {
    let (mut rejected, mut written) = (0, 0);
    for seed in 0..12 {
        let (loss, refusal) = ([0.0, 0.05, 0.2][seed as usize % 3], 0.1 * (seed % 2) as f64);
        let path = Path { delay: TICK * (seed as u32 % 7), loss, refusal, ..CLEAR };
        let (mut world, mut stamps) = (World::new(seed, path), Stamps::default());
        for _ in 0..300 {
            match world.random.u8(..60) {
                0 => world.disconnect(),
                1 | 2 => world.restart(false),
                3 | 4 => reboot(&mut world),
                5 => world.board.lock().is_synchronised = true,
                6..9 => world.pass(HOUR / 4),
                9..25 => stamps.write(&mut world),
                _ => world.tick(),
            }
        }
        world.drain(|_, _| ());
        rejected += stamps.check(&world, Duration::from_secs(1));
        written += stamps.0.len();
    }
    assert!((20..written / 2).contains(&rejected), "{rejected} of {written}");
}

#[test]
fn hours_offline_are_placed_once_the_system_clock_is_synchronised() {
    let (mut world, mut stamps) = (World::new(1, CLEAR), Stamps::default());
    for step in 0..100 {
        world.board.lock().is_synchronised = step == 12 || step == 99;
        stamps.write(&mut world);
        world.pass(HOUR / 4);
    }
    // The next boot never learns the time, and does not need to.
    reboot(&mut world);
    world.drain(|_, _| ());
    assert_eq!(stamps.check(&world, Duration::from_secs(1)), 0);
}

#[test]
fn a_slow_answer_tells_no_time() {
    let path = Path { delay: Duration::from_millis(1700), ..CLEAR };
    let (mut world, mut stamps) = (World::new(1, path), Stamps::default());
    stamps.write(&mut world);
    (0..6000).for_each(|_| world.tick());
    assert!(world.stored.is_empty() && world.rejects.is_empty() && world.publishes < 30);
    assert!(world.sender.stats().obstacle.unwrap().contains("time_tolerance"));

    world.path = CLEAR;
    world.drain(|_, _| ());
    assert_eq!(stamps.check(&world, Duration::from_secs(1)), 0);
}
