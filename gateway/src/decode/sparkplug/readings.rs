//! A payload's metrics, with templates, arrays and data sets taken apart, as a list of named values.

use saltline_engine::Cell;
use saltline_sdk::check_metric_name;
use saltline_sdk::limits::TEXT_BYTES_MAX;

use super::host::REBIRTH;
use super::values::{self, ValueError};
use super::wire::{self, METRICS, Metric, Payload, Unreadable, Value};
use crate::base::limits::{DECODED_BYTES_MAX, TEMPLATE_DEPTH_MAX};
use crate::decode::births::{Declared, Known};
use crate::decode::fields::long_text;
use crate::decode::{Cause, Code, quoted};

/// A payload this much older than its arrival is not stamped with the time of sending.
const BACKDATED_NANOS: i64 = 60_000_000_000;

pub struct Reading {
    /// In milliseconds.
    pub time: Option<u64>,
    pub name: String,
    /// Whether the name is made up here, as that of an array's element is.
    pub is_part: bool,
    pub cell: Cell,
}

#[derive(Default)]
pub struct Readings<'a> {
    pub list: Vec<Reading>,
    /// Of the metrics that are not in the list, and should be.
    pub faults: Vec<Cause>,
    pub bd_seq: Option<u64>,
    /// What a birth declares.
    pub declared: Vec<Declared>,
    /// What was looked up in the known birth.
    pub used: Vec<&'a Declared>,
    /// About the memory of all that.
    pub bytes: usize,
}

/// A metric's name, and what its members take from it.
#[derive(Clone, Default)]
struct Place {
    name: String,
    depth: usize,
    time: Option<u64>,
    is_historical: bool,
    is_transient: bool,
    quality: Option<&'static str>,
}

pub struct Reader<'a> {
    pub payload: &'a Payload<'a>,
    pub known: &'a Known,
    pub is_birth: bool,
    pub is_of_node: bool,
    pub arrival: i64,
    pub found: Readings<'a>,
}

impl<'a> Reader<'a> {
    pub fn read(mut self) -> Result<Readings<'a>, Unreadable> {
        let payload = self.payload;
        self.metrics(&payload.bytes, &Place::default())?;
        if payload.has_body {
            self.fail(Code::InvalidValue, "the payload has a body, which is no metric".into())?;
        }
        Ok(self.found)
    }

    fn metrics(&mut self, message: &[u8], parent: &Place) -> Result<(), Unreadable> {
        if parent.depth > TEMPLATE_DEPTH_MAX {
            return Err(Unreadable::TooDeep);
        }
        wire::each(message, METRICS).try_for_each(|one| self.metric(&Metric::parse(one?)?, parent))
    }

    fn metric(&mut self, metric: &Metric<'_>, parent: &Place) -> Result<(), Unreadable> {
        if let Some(Value::Template(template)) = metric.value
            && wire::number(template, 5)?.is_some_and(|is_definition| is_definition != 0)
        {
            return Ok(());
        }
        let is_control = self.is_of_node && parent.depth == 0;
        if is_control && metric.name == Some(b"bdSeq") {
            if let Some(Value::Int(number) | Value::Long(number)) = metric.value {
                self.found.bd_seq = Some(number);
            }
            return Ok(());
        }
        let (name, datatype) = match self.identify(metric, &parent.name) {
            Ok(found) => found,
            Err((code, reason)) => return self.fail(code, reason),
        };
        self.spend(name.len())?;
        if self.is_birth {
            let (name, parent, alias) = (name.clone(), parent.name.len(), metric.alias);
            self.found.declared.push(Declared { name, parent, alias, datatype });
        }
        if (is_control && name == REBIRTH) || (metric.value.is_none() && !metric.is_null) {
            return Ok(());
        }
        let place = Place {
            name,
            depth: parent.depth + 1,
            time: metric.timestamp.or(parent.time),
            is_historical: metric.is_historical || parent.is_historical,
            is_transient: metric.is_transient || parent.is_transient,
            quality: values::quality_suffix(metric.properties)?.or(parent.quality),
        };
        // A value holds until the next, so its end is a reading too.
        let Some(value) = metric.value else {
            return self.add(
                &Place { quality: None, ..place },
                ".null",
                Ok(Some(Cell::Bool(true))),
            );
        };
        match (value, datatype) {
            (Value::Template(template), None | Some(19)) => self.template(template, &place),
            (Value::DataSet(data_set), None | Some(16)) => self.data_set(data_set, &place),
            (Value::Bytes(bytes), Some(datatype))
                if let Some(elements) = values::array(bytes, datatype) =>
            {
                let mut length = 0;
                for element in elements {
                    if matches!(element, Err(ValueError::Mismatch(_))) {
                        return self.add(&place, "", element);
                    }
                    self.add(&place, &format!(".{length}"), element)?;
                    length += 1;
                }
                self.add_length(&place, length)
            }
            _ => match values::scalar(value, datatype) {
                Err(error @ ValueError::Mismatch(_)) if metric.datatype.is_none() => {
                    let name = quoted(place.name.as_bytes());
                    self.fail(
                        Code::NoBirth,
                        format!("the value of {name} {error} in the last birth"),
                    )
                }
                read => self.add(&place, "", read),
            },
        }
    }

    /// The metric's whole name and its datatype, from the birth where it leaves them out.
    fn identify(
        &mut self,
        metric: &Metric<'_>,
        parent: &str,
    ) -> Result<(String, Option<u64>), (Code, String)> {
        let (birth, needs_datatype) =
            (self.known.birth.as_ref(), metric.value.is_some_and(values::needs_datatype));
        let (wanted, declared) = match (metric.name, metric.alias) {
            (Some(name), _) => {
                let name = str::from_utf8(name).map_err(|_| {
                    (Code::InvalidMetric, format!("the metric name {} is not UTF-8", quoted(name)))
                })?;
                let name = if parent.is_empty() { name.into() } else { [parent, name].join("/") };
                if metric.datatype.is_some() || !needs_datatype || self.is_birth {
                    return Ok((name, metric.datatype));
                }
                let declared = birth.and_then(|birth| birth.by_name(&name));
                (Wanted::Datatype(name), declared)
            }
            (None, Some(alias)) if !self.is_birth => {
                let declared = birth.and_then(|birth| birth.by_alias(parent, alias));
                if let Some(None) = declared {
                    let reason = format!("the birth gives the alias {alias} to several metrics");
                    return Err((Code::InvalidMetric, reason));
                }
                (Wanted::Alias(alias), declared.flatten())
            }
            _ => return Err((Code::InvalidMetric, "a metric has no name".into())),
        };
        let fault = match declared {
            None if birth.is_none() => "needs a birth, and none had arrived".into(),
            None => "is not in the last birth".into(),
            Some(Declared { name, .. }) if self.known.is_doubtful => format!(
                "was that of {} in the last birth, but a newer one may have been missed; replay \
                 once the node has sent its births again",
                quoted(name.as_bytes())
            ),
            Some(declared @ Declared { name, datatype, .. }) => {
                self.found.used.push(declared);
                if datatype.zip(metric.datatype).is_none_or(|(declared, own)| declared == own) {
                    return Ok((name.clone(), datatype.or(metric.datatype)));
                }
                format!("was that of {}, with another datatype", quoted(name.as_bytes()))
            }
        };
        let reason = match wanted {
            Wanted::Alias(alias) => format!("the alias {alias} {fault}"),
            Wanted::Datatype(name) => {
                format!("the datatype of {} {fault}", quoted(name.as_bytes()))
            }
        };
        Err((Code::NoBirth, reason))
    }

    fn template(&mut self, template: &[u8], place: &Place) -> Result<(), Unreadable> {
        for parameter in wire::each(template, 3) {
            let parameter = parameter?;
            let name = wire::each(parameter, 1).next().transpose()?.unwrap_or_default();
            if let Some(value) = Value::scalar(parameter, 3)? {
                let read = values::scalar(value, wire::number(parameter, 2)?);
                self.add(place, &format!(".{}", String::from_utf8_lossy(name)), read)?;
            }
        }
        self.metrics(template, place)
    }

    fn data_set(&mut self, data_set: &[u8], place: &Place) -> Result<(), Unreadable> {
        let mut columns = Vec::new();
        for column in wire::each(data_set, 2) {
            self.spend(0)?;
            columns.push(String::from_utf8_lossy(column?));
        }
        let types = values::column_types(data_set, columns.len())?;
        let mut length = 0;
        for (index, row) in wire::each(data_set, 4).enumerate() {
            length += 1;
            for (at, element) in wire::each(row?, 1).enumerate() {
                let column = columns.get(at).ok_or(Unreadable::Malformed)?;
                if let Some(value) = Value::scalar(element?, 1)? {
                    let read = values::scalar(value, types.get(at).copied());
                    self.add(place, &format!(".{index}.{column}"), read)?;
                }
            }
        }
        self.add_length(place, length)
    }

    /// It tells which elements of an earlier, longer value no longer hold.
    fn add_length(&mut self, place: &Place, length: u64) -> Result<(), Unreadable> {
        self.add(place, ".length", Ok(Some(Cell::from_u64(length))))
    }

    fn add(&mut self, place: &Place, part: &str, read: values::Read) -> Result<(), Unreadable> {
        let name = [&place.name, part, place.quality.unwrap_or_default()].concat();
        self.spend(name.len())?;
        let (shown, sent) = (|| quoted(name.as_bytes()), self.payload.timestamp);
        let cell = match read {
            _ if place.is_transient => return Ok(()),
            Ok(None) => return Ok(()),
            Ok(Some(Cell::Text(text))) if text.len() > TEXT_BYTES_MAX => {
                return self.fail(Code::TooLarge, long_text(name.as_bytes()).reason);
            }
            Ok(Some(cell)) => cell,
            Err(error) => {
                return self.fail(Code::InvalidValue, format!("the value of {} {error}", shown()));
            }
        };
        if let Err(error) = check_metric_name(&name) {
            return self.fail(Code::InvalidMetric, format!("the metric name {} {error}", shown()));
        }
        let is_backdated = |sent| wire::nanos(sent) < self.arrival - BACKDATED_NANOS;
        if place.is_historical && place.time.is_none() && !sent.is_some_and(is_backdated) {
            let reason = format!("the value of {} is historical, and has no time", shown());
            return self.fail(Code::InvalidTime, reason);
        }
        let is_part = name.len() > place.name.len();
        self.found.list.push(Reading { time: place.time.or(sent), name, is_part, cell });
        Ok(())
    }

    fn fail(&mut self, code: Code, reason: String) -> Result<(), Unreadable> {
        self.spend(reason.len())?;
        self.found.faults.push(Cause::new(code, reason));
        Ok(())
    }

    fn spend(&mut self, text_bytes: usize) -> Result<(), Unreadable> {
        self.found.bytes += size_of::<Reading>() + text_bytes;
        if self.found.bytes > DECODED_BYTES_MAX { Err(Unreadable::TooLarge) } else { Ok(()) }
    }
}

/// What a metric needs its birth for.
enum Wanted {
    Alias(u64),
    Datatype(String),
}
