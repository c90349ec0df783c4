//! The demo's simulated devices.

use saltline_sdk::Value;

pub struct Device {
    pub id: &'static str,
    pub site: &'static str,
    /// Each gauge's name, its usual value, and how far it is from that now.
    gauges: Vec<(&'static str, f64, f64)>,
    /// A boolean, and the text that goes with false and true.
    switch: (&'static str, [&'static str; 2]),
    is_on: bool,
    /// A freezer's switch follows this. Any other turns at random.
    door: Option<Door>,
}

/// In seconds, counted from the demo's start.
#[derive(Clone, Copy)]
struct Door {
    opens: i64,
    stays_open: i64,
    period: i64,
}

pub fn fleet() -> Vec<Device> {
    let device = |id, site, gauges: &[(&'static str, f64)], switch| Device {
        id,
        site,
        gauges: gauges.iter().map(|&(name, usual)| (name, usual, 0.0)).collect(),
        switch,
        is_on: fastrand::bool(),
        door: None,
    };
    let freezer = |id, site, temp, opens, stays_open, period| Device {
        door: Some(Door { opens, stays_open, period }),
        ..device(id, site, &[("temp", temp)], ("door", ["cooling", "open"]))
    };
    let (burner, vent) = (("burner", ["idle", "heating"]), ("vent", ["closed", "airing"]));
    let running = ("running", ["standby", "pumping"]);
    let air = |temp, humidity, co2| [("temp", temp), ("humidity", humidity), ("co2", co2)];
    vec![
        device("boiler-1", "north", &[("temp", 71.0), ("bar", 1.8)], burner),
        device("boiler-2", "south", &[("temp", 64.0), ("bar", 1.6)], burner),
        freezer("freezer-1", "north", -20.0, 200, 25, 700),
        freezer("freezer-2", "north", -22.0, 50, 35, 1000),
        // Its door is left open, so that it passes -15 just before the demo starts.
        freezer("freezer-3", "south", -19.0, -115, 300, 1800),
        freezer("freezer-4", "south", -21.0, 400, 15, 500),
        device("greenhouse-1", "north", &air(23.0, 68.0, 520.0), vent),
        device("greenhouse-2", "south", &air(19.0, 74.0, 480.0), vent),
        device("pump-1", "north", &[("flow", 38.0), ("current", 4.2)], running),
    ]
}

impl Device {
    /// The readings at `second` from the demo's start. Gauges drift up while the switch is on, and else down.
    pub fn read(&mut self, second: i64) -> Vec<(&'static str, Value)> {
        let pull = if let Some(Door { opens, stays_open, period }) = self.door {
            self.is_on = (second - opens).rem_euclid(period) < stays_open;
            if self.is_on { -0.5 } else { 0.0 }
        } else {
            self.is_on ^= fastrand::u32(..300) == 0;
            if self.is_on { 0.06 } else { -0.06 }
        };
        let mut metrics = vec![
            (self.switch.0, self.is_on.into()),
            ("mode", self.switch.1[usize::from(self.is_on)].into()),
        ];
        for (name, usual, drift) in &mut self.gauges {
            *drift += (pull - *drift) / 200.0 + (fastrand::f64() - 0.5) / 400.0;
            metrics.push((name, ((*usual * (1.0 + *drift) * 100.0).round() / 100.0).into()));
        }
        metrics
    }
}
