//! Sends many single-row actions as Multi calls, and retries only the rows that failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::connection::Service;
use crate::regions::{Position, Regions};
use crate::retry::{Retry, retry};
use crate::{Address, Error, Region, Remedy, Row, proto};

/// A server logs a warning above 5,000 rows, and may be set to refuse them.
const CALL_ROWS_MAX: usize = 4_000;
const CALL_BYTES_TARGET: usize = 4 << 20;
const CALLS_IN_FLIGHT_MAX: usize = 32;

/// A get, a put or a delete.
pub struct Action<'a> {
    /// Its row, or why it cannot be sent.
    pub row: Result<&'a [u8], &'static str>,
    pub request: proto::Action,
    pub cells: &'a [u8],
}

type Answer = Result<(proto::List<proto::RegionResult>, Bytes), Error>;
type Outcome = Result<Option<Row>, Error>;

/// The actions for one region, by ascending index.
struct Group {
    region: Arc<Region>,
    indexes: Vec<usize>,
}

/// One Multi call to one server.
#[derive(Default)]
struct Call {
    groups: Vec<Group>,
    rows: usize,
    bytes: usize,
}

pub async fn run(regions: &Regions, actions: &[Action<'_>], timeout: Duration) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = vec![Ok(None); actions.len()];
    let mut pending: Vec<usize> = (0..actions.len()).collect();
    let mut retry = Retry::within(timeout);
    loop {
        let groups = route(regions, actions, &pending, &retry, &mut outcomes).await;
        let mut calls = pack(actions, groups).into_iter();
        let mut in_flight = FuturesUnordered::new();
        loop {
            for (server, call) in calls.by_ref().take(CALLS_IN_FLIGHT_MAX - in_flight.len()) {
                in_flight.push(send(regions, actions, server, call, retry.call_timeout()));
            }
            let Some((call, answer)) = in_flight.next().await else { break };
            if let Err(error) = record(regions, &call, answer, &mut outcomes) {
                call.groups.iter().for_each(|group| fail(regions, group, &error, &mut outcomes));
            }
        }

        pending.retain(|&index| {
            outcomes[index].as_ref().is_err_and(|error| error.remedy() != Remedy::GiveUp)
        });
        let failures = pending.iter().filter_map(|&index| outcomes[index].as_ref().err());
        let Some(worst) = failures.max_by_key(|error| error.remedy() != Remedy::Resend) else {
            return outcomes;
        };
        if retry.after(worst.clone()).await.is_err() {
            return outcomes;
        }
    }
}

/// Sorts the pending actions by region. Those that have none get the reason as their outcome.
async fn route(
    regions: &Regions,
    actions: &[Action<'_>],
    pending: &[usize],
    retry: &Retry,
    outcomes: &mut [Outcome],
) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut group_by_name = BTreeMap::new();
    let mut current = 0;
    // After one failed lookup the rest of the round makes do with the cache.
    let mut failed_lookup: Option<Error> = None;
    for &index in pending {
        let position = match actions[index].row {
            Ok(key) => Position::At(key),
            Err(fault) => {
                outcomes[index] = Err(Error::Invalid(fault.into()));
                continue;
            }
        };
        if !groups.get(current).is_some_and(|group| group.region.holds(position)) {
            let located = match (regions.cached(position), &failed_lookup) {
                (Some(region), _) => Ok(region),
                (None, Some(error)) => Err(error.clone()),
                (None, None) => regions.locate(position, retry.call_timeout()).await,
            };
            let region = match located {
                Ok(region) => region,
                Err(error) => {
                    outcomes[index] = Err(failed_lookup.insert(error).clone());
                    continue;
                }
            };
            current = *group_by_name.entry(region.name.clone()).or_insert_with(|| {
                groups.push(Group { region, indexes: Vec::new() });
                groups.len() - 1
            });
        }
        groups[current].indexes.push(index);
    }
    groups
}

/// Puts each server's groups into as few calls as their size allows.
fn pack(actions: &[Action<'_>], groups: Vec<Group>) -> Vec<(Address, Call)> {
    let mut full = Vec::new();
    let mut open = BTreeMap::<Address, Call>::new();
    for Group { region, indexes } in groups {
        let call = open.entry(region.server.clone()).or_default();
        for index in indexes {
            if call.rows == CALL_ROWS_MAX || call.bytes >= CALL_BYTES_TARGET {
                full.push((region.server.clone(), std::mem::take(call)));
            }
            match call.groups.last_mut() {
                Some(group) if Arc::ptr_eq(&group.region, &region) => group.indexes.push(index),
                _ => call.groups.push(Group { region: region.clone(), indexes: vec![index] }),
            }
            call.rows += 1;
            call.bytes += actions[index].cells.len();
        }
    }
    full.extend(open);
    full
}

async fn send(
    regions: &Regions,
    actions: &[Action<'_>],
    server: Address,
    call: Call,
    limit: Duration,
) -> (Call, Answer) {
    let mut request = proto::List::default();
    let mut cells = Vec::with_capacity(call.rows);
    for Group { region, indexes } in &call.groups {
        cells.extend(indexes.iter().map(|&index| actions[index].cells));
        let actions = indexes.iter().map(|&index| actions[index].request.clone()).collect();
        let region = region.specifier();
        request.items.push(proto::RegionAction { region, actions, ..Default::default() });
    }
    let connection = regions.cluster.connection(&server, Service::DATA);
    let answer = connection.call("Multi", &request, &cells, limit).await;
    (call, answer)
}

/// Gives every action of `call` its outcome, or fails if the response leaves any in doubt.
fn record(
    regions: &Regions,
    call: &Call,
    answer: Answer,
    outcomes: &mut [Outcome],
) -> Result<(), Error> {
    let (response, mut cells) = answer?;
    let mismatch = || Error::Protocol("a Multi's results do not match its actions".into());
    if response.items.len() != call.groups.len() {
        return Err(mismatch());
    }
    for (group, result) in call.groups.iter().zip(response.items) {
        if let Some(exception) = &result.exception {
            fail(regions, group, &Error::of_action(exception), outcomes);
            continue;
        }
        // Results come in the order of their rows, not of the request.
        let mut answered = Vec::with_capacity(group.indexes.len());
        for action in result.actions {
            let index = action.index.ok_or_else(mismatch)? as usize;
            group.indexes.binary_search(&index).map_err(|_| mismatch())?;
            answered.push(index);
            outcomes[index] = match (action.result, action.exception) {
                (_, Some(exception)) => Err(Error::of_action(&exception)),
                (Some(result), None) if result.inline_cells.is_empty() => {
                    Ok(Row::take(&mut cells, result.cell_count)?)
                }
                _ => return Err(mismatch()),
            };
            if let Err(error) = &outcomes[index] {
                regions.invalidate(&group.region, error);
            }
        }
        answered.sort_unstable();
        if answered != group.indexes {
            return Err(mismatch());
        }
    }
    Ok(())
}

fn fail(regions: &Regions, group: &Group, error: &Error, outcomes: &mut [Outcome]) {
    regions.invalidate(&group.region, error);
    group.indexes.iter().for_each(|&index| outcomes[index] = Err(error.clone()));
}

/// Applies actions on the row of `condition` all together, or not at all if the condition fails.
pub async fn run_if(
    regions: &Regions,
    condition: &proto::Condition,
    actions: &[Action<'_>],
    timeout: Duration,
) -> Result<(), Error> {
    if let Some(fault) = actions.iter().find_map(|action| action.row.err()) {
        return Err(Error::Invalid(fault.into()));
    }
    let cells = &Vec::from_iter(actions.iter().map(|action| action.cells));
    let attempt = |limit| async move {
        let region = regions.locate(Position::At(&condition.row), limit).await?;
        let items = vec![proto::RegionAction {
            region: region.specifier(),
            actions: actions.iter().map(|action| action.request.clone()).collect(),
            atomic: Some(true),
            condition: Some(condition.clone()),
        }];
        let connection = regions.cluster.connection(&region.server, Service::DATA);
        let answer: Answer = connection.call("Multi", &proto::List { items }, cells, limit).await;
        let outcome = answer.and_then(|(results, _)| {
            let exception = results.items.into_iter().find_map(|result| result.exception);
            exception.map_or(Ok(()), |exception| Err(Error::of_action(&exception)))
        });
        outcome.inspect_err(|error| regions.invalidate(&region, error))
    };
    retry(timeout, attempt).await
}
