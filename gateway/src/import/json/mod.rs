//! JSON Lines, arrays of objects, and the answers of `saltline query`.

mod flat;
mod split;

use saltline_engine::Cell;

use self::flat::{Flat, Kind, Member};
use super::evidence::Witness;
use super::point::{Fault, Readings, Sink, shown};
use super::source::{Source, Text, utf8};
use super::times::Times;
use super::{Options, Rows, dates, names};

pub fn is_json(head: &[u8]) -> bool {
    split::content_lines(head).next().is_some_and(|line| match line {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]),
        line => line.starts_with(b"{"),
    })
}

pub struct Json<'a> {
    options: &'a Options,
    is_one_per_line: bool,
    times: Times,
    readings: Readings,
    /// The device that the file names, where `--device` takes its place.
    replaced: Option<String>,
    /// The members that hold the row's time and device.
    used: Vec<usize>,
    time_text: String,
    quoted_number: Option<Witness>,
}

impl<'a> Json<'a> {
    pub fn new(source: &Source, options: &'a Options) -> Self {
        Self {
            options,
            is_one_per_line: split::is_one_per_line(&source.head),
            times: options.times(),
            readings: Readings::default(),
            replaced: None,
            used: Vec::new(),
            time_text: String::new(),
            quoted_number: None,
        }
    }

    /// Fills `readings`, and returns the row's device and time.
    fn point<'r>(
        &mut self,
        row: &'r Flat,
        around: Option<&'r str>,
        line: u64,
    ) -> Result<(&'r str, i64), Fault>
    where
        'a: 'r,
    {
        self.used.clear();
        let device = self.device(row, around)?;
        self.gather_time(row)?;
        let time = self.times.read(&self.time_text, device, line)?;
        self.readings.clear();
        for (_, Member { name, value, kind, .. }) in
            row.members().enumerate().filter(|(index, _)| !self.used.contains(index))
        {
            let cell = match kind {
                Kind::Text => match Cell::parse_number(value.as_bytes()) {
                    Ok(number) if self.options.numbers.iter().any(|key| key == name) => number,
                    Ok(_) => {
                        Witness::keep_first(&mut self.quoted_number, line, value);
                        Cell::Text(value)
                    }
                    Err(_) => Cell::Text(value),
                },
                Kind::Bool => Cell::Bool(value == "true"),
                // NaN and the infinities.
                Kind::Number if !value.ends_with(|last: char| last.is_ascii_digit()) => continue,
                Kind::Number => Cell::parse_number(value.as_bytes()).map_err(|error| {
                    Fault::Row(format!("the value {} of {} {error}", shown(value), shown(name)))
                })?,
            };
            self.readings.push(name, cell);
        }
        Ok((device, time))
    }

    /// The value of the first member that passes `test`, which is then no metric.
    fn take<'r>(&mut self, row: &'r Flat, test: impl Fn(Member<'_>) -> bool) -> Option<&'r str> {
        let (index, member) = row.members().enumerate().find(|&(_, member)| test(member))?;
        self.used.push(index);
        Some(member.value)
    }

    fn take_named<'r>(&mut self, row: &'r Flat, name: &str) -> Result<&'r str, Fault> {
        let value = self.take(row, |member| member.name == name);
        value.ok_or_else(|| Fault::Row(format!("the row has no {}", shown(name))))
    }

    fn device<'r>(&mut self, row: &'r Flat, around: Option<&'r str>) -> Result<&'r str, Fault>
    where
        'a: 'r,
    {
        let options = self.options;
        if let Some(name) = &options.device_column {
            return self.take_named(row, name);
        }
        if let Some(given) = options.device.as_deref().filter(|_| !row.is_wrapped) {
            return Ok(given);
        }
        let own = self
            .take(row, |member| !member.is_inner && member.name == "device")
            .or_else(|| self.take(row, |member| !member.is_inner && names::is_device(member.name)))
            .or(around);
        match (&options.device, own) {
            (Some(_), Some(own)) if self.replaced.get_or_insert_with(|| own.into()) != own => {
                Err(Fault::File("the file names several devices, which --device would merge; leave it out".into()))
            }
            (Some(given), _) => Ok(given),
            (None, Some(own)) => Ok(own),
            (None, None) => Err(Fault::Row(
                "the row has no \"device\"; say whose it is with --device ID or --device-column NAME".into(),
            )),
        }
    }

    fn gather_time(&mut self, row: &Flat) -> Result<(), Fault> {
        self.time_text.clear();
        for name in &self.options.time_columns {
            let part = self.take_named(row, name)?;
            self.time_text.extend([if self.time_text.is_empty() { "" } else { " " }, part]);
        }
        if !self.options.time_columns.is_empty() {
            return Ok(());
        }
        let is_time = |member: Member<'_>| !member.is_inner && names::is_time(member.name);
        let is_clock = |member: Member<'_>| is_time(member) && dates::is_clock(member.value);
        let usual = ["ts", "timestamp", "time"].into_iter().find_map(|name| {
            self.take(row, |member| {
                !member.is_inner && member.name == name && !dates::is_clock(member.value)
            })
        });
        if let Some(text) = usual {
            self.time_text.push_str(text);
            return Ok(());
        }
        let is_date = |member: Member<'_>| is_time(member) && !is_clock(member);
        let is_alone = row.members().filter(|&member| is_date(member)).count() == 1;
        let date = self.take(row, is_date).filter(|_| is_alone).ok_or_else(|| {
            Fault::Row("no key clearly holds the row's time; name it with --time-column".into())
        })?;
        self.time_text.push_str(date);
        if let Some(clock) = self.take(row, is_clock) {
            self.time_text.extend([" ", clock]);
        }
        Ok(())
    }
}

impl Rows for Json<'_> {
    fn read(&mut self, text: Text<'_>, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        let split = if self.is_one_per_line { split::lines } else { split::document };
        let mut row = Flat::default();
        split(text, &mut |line, object, around| {
            let read = row.read(utf8(object, line)?.as_bytes()).map_err(Fault::Row);
            match read.and_then(|()| self.point(&row, around, line)) {
                Ok((device, time)) => self.readings.emit(line, device, time, sink),
                Err(fault) => fault.report(line, sink),
            }
        })
    }

    fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        let note = |first| {
            format!(
                "numbers in quotes are kept as text, first {first}; --numbers NAME reads them as numbers"
            )
        };
        notes.extend(self.quoted_number.as_ref().map(note));
        self.times.settle(notes)
    }
}
