//! An accepted client's hold on its session: beginning or resuming it, its subscriptions, and leaving it.

use std::sync::Arc;
use std::time::Duration;

use saltline_engine::CatalogChange;

use super::codec::{Connect, Reason, RetainHandling, Subscribe, Unsubscribe};
use super::connection::ConnectError;
use super::feed::Feed;
use super::hub::{AttachError, Attached, Post, Seat, Session, Terms};
use super::permissions;
use super::service::Service;
use super::subscriptions::{is_within_limits, split_share};
use crate::base::limits::FILTERS_PER_CLIENT_MAX;
use crate::base::topic;
use crate::store::broker::QoS;
use crate::store::broker::deletions::Deletions;
use crate::store::broker::progress::Unfinished;
use crate::store::broker::sessions::{Options, Subscription};
use crate::store::keys;

/// A client that wants no session is let in without the store after this.
const CLEAN_CLAIM_TIME_MAX: Duration = Duration::from_secs(4);

pub struct Client<'a> {
    service: &'a Service,
    pub seat: Seat<'a>,
    pub session: Arc<Session>,
    is_bridge: bool,
    /// Most clients never subscribe, and so have no messages to look for.
    pub feed: Option<Box<Feed<'a>>>,
}

impl<'a> Client<'a> {
    /// Returns what a resumed session had left unfinished too.
    pub async fn open(
        service: &'a Service,
        seat: Seat<'a>,
        connect: &Connect,
        terms: Terms<'_>,
    ) -> Result<(Self, Option<Unfinished>), ConnectError> {
        let hub = &*service.hub;
        let unreadable = |error| {
            tracing::debug!("a session cannot be opened: {error}");
            ConnectError::SessionUnreadable
        };
        if hub.is_shared() && !connect.client_id.is_empty() {
            if terms.clean_start && terms.expiry == 0 {
                let _ = tokio::time::timeout(CLEAN_CLAIM_TIME_MAX, hub.claim(&seat)).await;
            } else {
                hub.claim(&seat).await.map_err(unreadable)?;
            }
        }
        service.send_due_will(&seat, terms.clean_start).await.map_err(unreadable)?;
        let (principal, mut deletions) = (terms.principal, Deletions::default());
        if !terms.clean_start {
            deletions = Deletions::read(&*hub.engine).await.map_err(unreadable)?;
        }
        let attached = hub.attach(&seat, terms, |message| deletions.lets(principal, message)).await;
        let Attached { session, resumed, scans } = attached.map_err(|error| match error {
            AttachError::NoRoom => ConnectError::TooManySessions,
            AttachError::Storage(error) => unreadable(error),
        })?;
        let feed = resumed.is_some().then(|| Box::new(Feed::new(hub, session.clone(), scans)));
        Ok((Self { service, seat, session, is_bridge: connect.is_bridge, feed }, resumed))
    }

    pub fn subscribe(&mut self, request: &Subscribe, post: &mut Post) -> Vec<Result<QoS, Reason>> {
        let filters = request.filters.iter().take(FILTERS_PER_CLIENT_MAX);
        let added = filters
            .map(|(filter, options, handling)| self.add_filter(filter, *options, *handling, post));
        let mut outcomes = Vec::from_iter(added);
        outcomes.resize(request.filters.len(), Err(Reason::QuotaExceeded));
        outcomes
    }

    pub fn unsubscribe(&mut self, request: &Unsubscribe, post: &mut Post) -> Vec<Reason> {
        request.filters.iter().map(|filter| self.remove_filter(filter, post)).collect()
    }

    fn add_filter(
        &mut self,
        filter: &str,
        mut options: Options,
        handling: RetainHandling,
        post: &mut Post,
    ) -> Result<QoS, Reason> {
        let (hub, session, (share, path)) =
            (&*self.service.hub, &self.session, split_share(filter));
        // Or a bridge would get its own messages back, and not learn which to retain.
        options.no_local |= self.is_bridge && share.is_none();
        options.retain_as_published |= self.is_bridge;
        if !is_within_limits(filter) {
            return Err(Reason::TopicFilterInvalid);
        }
        if !permissions::may_subscribe(
            &self.service.ingest.decoder(),
            &session.principal.rights,
            path,
        ) {
            return Err(Reason::NotAuthorized);
        }
        options.no_local |= permissions::must_not_echo(&self.service.ingest.decoder(), filter);
        let feed = self.feed.get_or_insert_with(|| {
            hub.listen(session, &self.seat);
            Box::new(Feed::new(hub, session.clone(), Vec::new()))
        });
        let (is_new, since) =
            hub.subscribe(session, filter, options).ok_or(Reason::QuotaExceeded)?;
        if session.is_persistent {
            post.changes
                .push(Subscription { session: session.id, filter: filter.into(), options }.put());
            post.changes_filters = true;
        }
        let is_asked =
            handling == RetainHandling::Always || handling == RetainHandling::IfNew && is_new;
        if is_asked && share.is_none() {
            feed.add_retained(filter, options, since);
            if let Some(host) = &self.service.host
                && topic::overlap(filter, &host.topic)
            {
                feed.add(options.delivery(Arc::new(host.state()), true));
            }
        }
        hub.notify_subscribed(session, filter);
        Ok(options.qos)
    }

    fn remove_filter(&mut self, filter: &str, post: &mut Post) -> Reason {
        let existed = self.service.hub.unsubscribe(&self.session, filter);
        // Also if memory lacks it: an earlier removal may have failed to be stored.
        if self.session.is_persistent && (existed || post.changes.len() < FILTERS_PER_CLIENT_MAX) {
            post.changes.push(CatalogChange::remove(keys::filter(self.session.id.0, filter)));
            post.changes_filters = true;
        }
        if !existed {
            return Reason::NoSubscriptionExisted;
        }
        self.feed.iter_mut().for_each(|feed| feed.drop_retained(filter));
        Reason::Success
    }
}
