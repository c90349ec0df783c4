//! Taking a repair through its devices.

use saltline_engine::CatalogChange;
use tokio_util::sync::CancellationToken;

use super::work::{Work, refusal};
use super::{Action, Conflicts, Repair, Report};
use crate::ingest::{EditError, Ingest};
use crate::store::keys;

impl Ingest {
    /// After a failure or a stop, running it again does the rest.
    pub async fn repair(
        &self,
        repair: &Repair,
        is_dry: bool,
        stop: &CancellationToken,
    ) -> Result<Report, EditError> {
        self.finish_step().await?;
        let work = |is_dry| Work {
            ingest: self,
            is_dry,
            conflicts: repair.conflicts,
            stop,
            report: Report::default(),
        };
        if !is_dry
            && repair.conflicts == Conflicts::Refuse
            && !matches!(repair.action, Action::Delete { .. })
        {
            let report = work(true).run(repair).await?;
            if report.conflicts > 0 {
                return Err(refusal(&report, "so nothing was changed"));
            }
        }
        work(is_dry).run(repair).await
    }
}

impl Work<'_> {
    async fn run(mut self, repair: &Repair) -> Result<Report, EditError> {
        let outcome = self.act(repair).await;
        // A delete of whole points tells of itself.
        if !self.is_dry && !matches!(repair.action, Action::Delete { metric: None }) {
            for device in &self.report.devices {
                self.ingest.tell_repaired(device).await?;
            }
            tracing::info!(
                devices = self.report.devices.len(),
                values = self.report.values,
                "repaired points"
            );
        }
        outcome.map(|()| self.report)
    }

    async fn act(
        &mut self,
        Repair { action, devices, times, .. }: &Repair,
    ) -> Result<(), EditError> {
        if let Action::Delete { metric } = action {
            self.report.messages =
                self.ingest.delete_messages(devices, times, metric.as_deref(), self.is_dry).await?;
        }
        match action {
            Action::Reprocess => return self.reprocess(devices, times).await,
            Action::Delete { metric: None } => return self.delete_points(devices, times).await,
            _ => {}
        }
        for device in devices {
            self.check_stop()?;
            match action {
                Action::RenameDevice { to, merge } => {
                    self.rename_device(device, to, *merge).await?
                }
                Action::RenameMetric { metric, to } => {
                    self.move_metric(device, times, metric, Some(to)).await?
                }
                Action::Delete { metric: Some(metric) } => {
                    self.move_metric(device, times, metric, None).await?
                }
                Action::Scale { metric, scale, again } => {
                    self.scale(device, times, metric, *scale, *again).await?
                }
                Action::Reprocess | Action::Delete { metric: None } => {}
            }
        }
        if let (Action::Scale { metric, again: true, .. }, false) = (action, self.is_dry) {
            let done =
                devices.iter().map(|id| CatalogChange::remove(keys::scaling_again(id, metric)));
            self.ingest.engine.catalog_write(done.collect()).await?;
        }
        Ok(())
    }
}
