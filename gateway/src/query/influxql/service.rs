//! Answering a request's statements, one after another.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::answer::{Answer, Head};
use super::compute::Consumer;
use super::error::{Error, Result};
use super::memory::Memory;
use super::plan::{Plan, Planner};
use super::read::read;
use super::session::{Outlet, Session};
use super::show::Lister;
use super::syntax::Statement;
use super::value::Rows;
use crate::base::limits::{INFLUXQL_REQUESTS_MAX, QUEUE_WAIT_MAX};
use crate::base::time;
use crate::query::series::SeriesIndex;
use crate::query::{Queries, QueryError, Selection};

pub struct InfluxQl {
    pub queries: Arc<Queries>,
    index: Arc<SeriesIndex>,
    /// A request keeps its memory to its end, so only some may run, and leave the rest to other queries.
    turns: Arc<Semaphore>,
}

pub struct Turn(OwnedSemaphorePermit);

pub struct Request {
    pub statements: Vec<Statement>,
    pub database: Option<String>,
    pub policy: Option<String>,
    /// The token may read the ids that start with this.
    pub readable: String,
}

impl InfluxQl {
    pub fn new(queries: Arc<Queries>, index: Arc<SeriesIndex>) -> Self {
        Self { queries, index, turns: Semaphore::new(INFLUXQL_REQUESTS_MAX).into() }
    }

    /// To be taken before parsing, since statements take more memory than their text.
    pub async fn turn(&self) -> std::result::Result<Turn, QueryError> {
        let turn = self.queries.waiting.during(self.turns.clone().acquire_owned());
        let turn = timeout(QUEUE_WAIT_MAX, turn).await.ok().and_then(|turn| turn.ok());
        turn.map(Turn).ok_or(QueryError::TooManyQueries(INFLUXQL_REQUESTS_MAX))
    }

    /// A statement's error is part of the answer, and those after it do not run. It fails only if that cannot be said.
    pub async fn answer(
        &self,
        Turn(turn): Turn,
        request: Request,
        mut answer: Answer,
        outlet: Box<dyn Outlet>,
    ) -> Result<()> {
        let memory = Memory::new(self.queries.step().await);
        answer.count_in(memory.share());
        let (queries, index, answer) =
            (self.queries.clone(), self.index.clone(), Arc::new(Mutex::new(answer)));
        let (session, request) =
            (Session { queries, index, memory, answer, outlet }, Arc::new(request));
        let (now, mut has_failed) = (time::now(), false);
        for number in 0..request.statements.len() {
            session.answer.lock().begin_statement();
            let outcome = if has_failed {
                Err(Error::NotExecuted)
            } else {
                run(&session, &request, number, now).await
            };
            has_failed = outcome.is_err();
            session.answer.lock().end_statement(outcome)?;
        }
        let rest = session.answer.lock().finish();
        session.memory.keep_only(rest.len());
        drop(turn);
        session.send(rest).await
    }
}

async fn run(session: &Session, request: &Arc<Request>, number: usize, now: i64) -> Result<()> {
    let queries = &session.queries;
    match &request.statements[number] {
        Statement::CreateDatabase => return Ok(()),
        Statement::Show(show) if show.listing.is_of_series() => {
            let readable = Selection { prefix: request.readable.clone(), ..Selection::default() };
            queries.check_vanished(&readable, None).await?;
        }
        _ => {}
    }
    let databases = session.index.databases(&request.readable).await?;
    let tables = session.index.current().await?;
    let oldest_kept = queries.retention.oldest_kept(now);
    let retention = (oldest_kept > 0).then(|| Duration::from_nanos(now.abs_diff(oldest_kept)));
    let (request, answer, mut memory) =
        (request.clone(), session.answer.clone(), session.memory.share());
    let prepare = move || {
        let (database, policy) = (request.database.as_deref(), request.policy.as_deref());
        let planner = Planner { tables: &tables, databases: &databases, database, policy, now };
        match &request.statements[number] {
            Statement::Select(select) => {
                Ok(Some((Arc::new(planner.plan(select, &mut memory)?), memory)))
            }
            Statement::Show(show) => {
                Lister { planner, retention, answer: &mut answer.lock(), memory }
                    .show(show)
                    .map(|()| None)
            }
            Statement::CreateDatabase => Ok(None),
        }
    };
    let Some((plan, _memory)) = session.compute(prepare).await? else { return Ok(()) };
    let names = plan.columns.iter().map(|column| column.name.clone());
    let columns = [plan.time_column.clone()].into_iter().chain(names).collect();
    let printer = Printer { plan: plan.clone(), columns, answer: session.answer.clone() };
    read(session, plan, Box::new(printer)).await
}

/// Takes the series of the outermost `SELECT`.
struct Printer {
    plan: Arc<Plan>,
    columns: Arc<[String]>,
    answer: Arc<Mutex<Answer>>,
}

impl Consumer for Printer {
    fn begin(&mut self, name: &Arc<str>, tags: &[Arc<str>]) -> Result<()> {
        self.answer.lock().begin_series(Head {
            name: Some(name.clone()),
            tags: self.plan.group_by.iter().cloned().zip(tags.iter().cloned()).collect(),
            columns: self.columns.clone(),
            zone: self.plan.zone.clone(),
        });
        Ok(())
    }

    fn take(&mut self, rows: Rows) -> Result<()> {
        let mut answer = self.answer.lock();
        rows.iter().try_for_each(|(time, values)| answer.row(Some(time), values))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
