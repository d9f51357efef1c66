//! One process's type and its threads', and so the labels of its samples.

use std::sync::{Arc, LazyLock};

use profiler_common::control::{MAX_MAPPINGS, Mapping, Plan};
use profiler_common::memory::LEAST_BYTES;

use super::selection::{Claims, Selector, Typed, Window, cgroup_attributes};
use super::threads::Threads;
use crate::host::proc_fs;
use crate::model::{Attributes, ProcessLabel, Subject, text_of};
use crate::processes::Image;

/// Windows this near are one to the kernel, since the agent might be late for the second.
const NEAR_NS: u64 = 1_000_000_000;

static BOOT_ID: LazyLock<String> = LazyLock::new(proc_fs::boot_id);

/// The methods that take an image want the one that this is of.
#[derive(Default)]
pub struct Identity {
    pub claims: Claims,
    pub threads: Threads,
    /// Some thread of it has had labels since the last cut.
    pub was_profiled: bool,
    typed: Option<Typed>,
    environment_attributes: Attributes,
    label: Option<Arc<ProcessLabel>>,
}

impl Identity {
    pub fn typed(&self) -> Option<&Typed> {
        self.typed.as_ref()
    }

    /// The type that its children claim.
    pub fn bequest(&self) -> Option<Arc<str>> {
        self.typed.as_ref().filter(|typed| typed.inheritable).map(|typed| typed.name.clone())
    }

    /// Call it after a change of facts or claims. Says whether the type or its policy has changed.
    pub fn decide(&mut self, image: &Image, selector: &mut Selector) -> bool {
        let typed =
            if image.is_launcher { None } else { selector.decide(&self.claims, &image.facts) };
        let is_same = match (&self.typed, &typed) {
            (Some(old), Some(new)) => old.name == new.name && Arc::ptr_eq(&old.policy, &new.policy),
            (old, new) => old.is_none() && new.is_none(),
        };
        (self.typed, self.label) = (typed, None);
        self.environment_attributes = selector.environment_attributes(&self.claims).0;
        self.threads.iter_mut().for_each(|(_, thread)| thread.forget_subjects());
        !is_same
    }

    /// The window that holds `time_ns`, or else the next one.
    pub fn window(&self, image: &Image, time_ns: u64) -> Option<Window> {
        let seed = image.kernel_image ^ u64::from(image.pid).rotate_right(24);
        self.typed.as_ref()?.policy.window(seed, image.start_ns, time_ns)
    }

    /// A plan with no mappings yet, or `None` if the process will never be sampled.
    pub fn schedule(&self, image: &Image, timer_frequency: u32, now_ns: u64) -> Option<Plan> {
        let (policy, window) = (&self.typed()?.policy, self.window(image, now_ns)?);
        let mut until_ns = window.end_ns;
        while until_ns < now_ns + 60 * NEAR_NS
            && let Some(next) =
                self.window(image, until_ns).filter(|next| next.start_ns <= until_ns + NEAR_NS)
        {
            until_ns = next.end_ns;
        }
        let keep =
            u64::from(Plan::KEEP_ALL) * u64::from(policy.frequency) / u64::from(timer_frequency);
        Some(Plan {
            image: image.kernel_image,
            from_ns: window.start_ns,
            until_ns,
            generation: 0,
            keep: keep.clamp(1, Plan::KEEP_ALL.into()) as u32,
            mutes_threads: policy.mutes_threads().into(),
            mapping_count: 0,
            page_bytes: if policy.memory { LEAST_BYTES } else { 0 },
            heap_bytes: if policy.heap { LEAST_BYTES } else { 0 },
            request: Default::default(),
            runtime: Default::default(),
            mappings: [Mapping::default(); MAX_MAPPINGS],
        })
    }

    pub fn label(&mut self, image: &Image) -> Option<Arc<ProcessLabel>> {
        let typed = self.typed.as_ref()?;
        let make = || label_of(image, typed, &self.claims, &self.environment_attributes);
        Some(self.label.get_or_insert_with(make).clone())
    }

    /// A thread's labels, or `None` if it is not profiled at that time.
    pub fn subject(&mut self, image: &Image, tid: u32, time_ns: u64) -> Option<Arc<Subject>> {
        let time_ns = time_ns.max(image.start_ns);
        let trigger = self.window(image, time_ns).filter(|it| it.start_ns <= time_ns)?.trigger;
        let (typed, thread) = (self.typed.as_ref()?, self.threads.entry(tid));
        if let Some(known) =
            thread.name_at(time_ns).0.subject.as_ref().filter(|it| it.trigger == trigger)
        {
            self.was_profiled = true;
            return Some(known.clone());
        }
        let runtime_thread = thread.runtime_name().cloned();
        let (inner_tid, (name, declared_type)) = (thread.inner_tid, thread.name_at(time_ns));
        let make = || label_of(image, typed, &self.claims, &self.environment_attributes);
        let process = self.label.get_or_insert_with(make).clone();
        let thread_name =
            if name.bytes.is_empty() { process.name.clone() } else { text_of(&name.bytes) };
        let thread_type = typed.policy.thread_type(
            declared_type,
            &thread_name,
            runtime_thread.as_deref(),
            tid == image.pid,
        );
        if !typed.policy.samples_thread(&thread_type) {
            return None;
        }
        let (ordered, off_cpu) = (typed.policy.ordered, typed.policy.off_cpu);
        let subject = Subject {
            process,
            tid,
            inner_tid,
            thread_name,
            runtime_thread,
            thread_type,
            trigger,
            ordered,
            off_cpu,
        };
        self.was_profiled = true;
        Some(name.subject.insert(Arc::new(subject)).clone())
    }
}

fn label_of(
    image: &Image,
    typed: &Typed,
    claims: &Claims,
    environment_attributes: &Attributes,
) -> Arc<ProcessLabel> {
    let mut attributes = cgroup_attributes(&image.facts.cgroup);
    attributes.extend(claims.placement.iter().flat_map(|placement| placement.attributes()));
    Arc::new(ProcessLabel {
        image: image.id,
        pid: image.pid,
        id: format!("{}-{}-{:x}", *BOOT_ID, image.pid, image.start_ns),
        process_type: typed.name.clone(),
        name: image.facts.comm.clone(),
        executable: image.facts.program().to_owned(),
        start_ns: image.start_ns,
        attributes,
        configured_attributes: typed.policy.attributes.clone(),
        environment_attributes: environment_attributes.clone(),
    })
}
