//! Sends many single-row actions as Multi calls, and retries only the rows that failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::connection::Service;
use crate::regions::Place;
use crate::retry::Retry;
use crate::{Address, Error, Region, Remedy, Row, Table, proto};

/// A server logs a warning above 5,000 rows, and may be set to refuse them.
const CALL_ROWS_MAX: usize = 4_000;
const CALL_BYTES_TARGET: usize = 4 << 20;
const CALLS_IN_FLIGHT_MAX: usize = 32;

pub trait Actions: Sync {
    fn count(&self) -> usize;
    /// The row of an action, or why the action cannot be sent.
    fn row_key(&self, index: usize) -> Result<&[u8], Error>;
    fn action(&self, index: usize) -> proto::Action;
    fn cells(&self, index: usize) -> &[u8];
}

type Outcome = Result<Option<Row>, Error>;

/// The actions for one region, by ascending index.
struct Share {
    region: Arc<Region>,
    indexes: Vec<usize>,
}

/// One Multi call to one server.
#[derive(Default)]
struct Call {
    shares: Vec<Share>,
    rows: usize,
    bytes: usize,
}

pub async fn run(table: &Table, actions: &impl Actions) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = vec![Ok(None); actions.count()];
    let mut pending: Vec<usize> = (0..actions.count()).collect();
    let mut retry = Retry::within(table.patience);
    loop {
        let shares = route(table, actions, &pending, &retry, &mut outcomes).await;
        let mut calls = pack(actions, shares).into_iter();
        let mut in_flight = FuturesUnordered::new();
        loop {
            for (server, call) in calls.by_ref().take(CALLS_IN_FLIGHT_MAX - in_flight.len()) {
                in_flight.push(send(table, actions, server, call, retry.call_timeout()));
            }
            let Some((call, answer)) = in_flight.next().await else { break };
            if let Err(error) = answer
                .and_then(|(response, cells)| record(table, &call, response, cells, &mut outcomes))
            {
                call.shares.iter().for_each(|share| fail(table, share, &error, &mut outcomes));
            }
        }

        pending.retain(|&index| {
            outcomes[index].as_ref().is_err_and(|error| error.remedy() != Remedy::GiveUp)
        });
        let failures = pending.iter().filter_map(|&index| outcomes[index].as_ref().err());
        let Some(gravest) = failures.max_by_key(|error| error.remedy() != Remedy::Resend) else {
            return outcomes;
        };
        if retry.after(gravest.clone()).await.is_err() {
            return outcomes;
        }
    }
}

/// Sorts the pending actions by region. Those that have none get the reason as their outcome.
async fn route(
    table: &Table,
    actions: &impl Actions,
    pending: &[usize],
    retry: &Retry,
    outcomes: &mut [Outcome],
) -> Vec<Share> {
    let mut shares: Vec<Share> = Vec::new();
    let mut share_by_name = BTreeMap::new();
    let mut current = 0;
    // After one failed lookup the rest of the round makes do with the cache.
    let mut failed_lookup: Option<Error> = None;
    for &index in pending {
        let place = match actions.row_key(index) {
            Ok(key) => Place::At(key),
            Err(error) => {
                outcomes[index] = Err(error);
                continue;
            }
        };
        if !shares.get(current).is_some_and(|share| share.region.holds(place)) {
            let located = match (table.regions.cached(place), &failed_lookup) {
                (Some(region), _) => Ok(region),
                (None, Some(error)) => Err(error.clone()),
                (None, None) => table.locate(place, retry).await,
            };
            let region = match located {
                Ok(region) => region,
                Err(error) => {
                    outcomes[index] = Err(failed_lookup.insert(error).clone());
                    continue;
                }
            };
            current = *share_by_name.entry(region.name.clone()).or_insert_with(|| {
                shares.push(Share { region, indexes: Vec::new() });
                shares.len() - 1
            });
        }
        shares[current].indexes.push(index);
    }
    shares
}

/// Puts each server's shares into as few calls as their size allows.
fn pack(actions: &impl Actions, shares: Vec<Share>) -> Vec<(Address, Call)> {
    let mut full = Vec::new();
    let mut open = BTreeMap::<Address, Call>::new();
    for Share { region, indexes } in shares {
        let call = open.entry(region.server.clone()).or_default();
        for index in indexes {
            if call.rows == CALL_ROWS_MAX || call.bytes >= CALL_BYTES_TARGET {
                full.push((region.server.clone(), std::mem::take(call)));
            }
            match call.shares.last_mut() {
                Some(share) if Arc::ptr_eq(&share.region, &region) => share.indexes.push(index),
                _ => call.shares.push(Share { region: region.clone(), indexes: vec![index] }),
            }
            call.rows += 1;
            call.bytes += actions.cells(index).len();
        }
    }
    full.extend(open);
    full
}

async fn send(
    table: &Table,
    actions: &impl Actions,
    server: Address,
    call: Call,
    limit: Duration,
) -> (Call, Result<(proto::MultiResponse, Bytes), Error>) {
    let mut request = proto::MultiRequest::default();
    let mut cells = Vec::with_capacity(call.rows);
    for Share { region, indexes } in &call.shares {
        cells.extend(indexes.iter().map(|&index| actions.cells(index)));
        let actions = indexes.iter().map(|&index| actions.action(index)).collect();
        request.regions.push(proto::RegionAction { region: region.specifier(), actions });
    }
    let answer = table
        .client
        .connection(&server, Service::Data)
        .call("Multi", &request, &cells, limit)
        .await;
    (call, answer)
}

/// Gives every action of `call` its outcome, or fails if the response leaves any in doubt.
fn record(
    table: &Table,
    call: &Call,
    response: proto::MultiResponse,
    mut cells: Bytes,
    outcomes: &mut [Outcome],
) -> Result<(), Error> {
    let mismatch = || Error::Protocol("a Multi's results do not match its actions".into());
    if response.regions.len() != call.shares.len() {
        return Err(mismatch());
    }
    for (share, result) in call.shares.iter().zip(response.regions) {
        if let Some(exception) = &result.exception {
            fail(table, share, &Error::of_action(exception), outcomes);
            continue;
        }
        // Results come in the order of their rows, not of the request.
        let mut answered = Vec::with_capacity(share.indexes.len());
        for action in result.actions {
            let index = action.index.ok_or_else(mismatch)? as usize;
            share.indexes.binary_search(&index).map_err(|_| mismatch())?;
            answered.push(index);
            outcomes[index] = match (action.result, action.exception) {
                (_, Some(exception)) => Err(Error::of_action(&exception)),
                (Some(result), None) if result.inline_cells.is_empty() => {
                    Ok(Row::take(&mut cells, result.cell_count)?)
                }
                _ => return Err(mismatch()),
            };
            if let Err(error) = &outcomes[index] {
                table.regions.doubt(&share.region, error);
            }
        }
        answered.sort_unstable();
        if answered != share.indexes {
            return Err(mismatch());
        }
    }
    Ok(())
}

fn fail(table: &Table, share: &Share, error: &Error, outcomes: &mut [Outcome]) {
    table.regions.doubt(&share.region, error);
    share.indexes.iter().for_each(|&index| outcomes[index] = Err(error.clone()));
}
