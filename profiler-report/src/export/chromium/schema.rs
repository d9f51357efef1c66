//! The fields of Chromium's metrics log that are written. It is proto2: absent is not zero.

use prost::Message;

/// `ChromeUserMetricsExtension`
#[derive(Message)]
pub struct Log {
    #[prost(message, repeated, tag = "11")]
    pub sampled_profiles: Vec<SampledProfile>,
}

#[derive(Message)]
pub struct SampledProfile {
    #[prost(int32, required, tag = "1")]
    pub trigger_event: i32,
    #[prost(uint64, required, tag = "2")]
    pub ms_after_boot: u64,
    #[prost(message, required, tag = "9")]
    pub call_stack_profile: CallStackProfile,
    #[prost(int32, required, tag = "11")]
    pub process: i32,
    #[prost(int32, required, tag = "12")]
    pub thread: i32,
}

#[derive(Message)]
pub struct CallStackProfile {
    #[prost(message, repeated, tag = "2")]
    pub modules: Vec<ModuleIdentifier>,
    #[prost(int32, required, tag = "3")]
    pub profile_duration_ms: i32,
    #[prost(int32, required, tag = "4")]
    pub sampling_period_ms: i32,
    #[prost(fixed64, repeated, packed = "false", tag = "5")]
    pub metadata_name_hashes: Vec<u64>,
    #[prost(message, repeated, tag = "6")]
    pub profile_metadata: Vec<MetadataItem>,
    #[prost(message, repeated, tag = "8")]
    pub stacks: Vec<Stack>,
    #[prost(message, repeated, tag = "9")]
    pub stack_samples: Vec<StackSample>,
    #[prost(uint64, required, tag = "10")]
    pub profile_time_offset_ms: u64,
}

#[derive(Message)]
pub struct ModuleIdentifier {
    #[prost(string, required, tag = "1")]
    pub build_id: String,
    #[prost(fixed64, required, tag = "2")]
    pub name_md5_prefix: u64,
}

#[derive(Message)]
pub struct Stack {
    #[prost(message, repeated, tag = "1")]
    pub frames: Vec<Location>,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, required, tag = "1")]
    pub address: u64,
    #[prost(int32, required, tag = "2")]
    pub module_id_index: i32,
    #[prost(string, optional, tag = "3")]
    pub function_name: Option<String>,
}

#[derive(Message)]
pub struct StackSample {
    #[prost(int32, required, tag = "1")]
    pub stack_index: i32,
    #[prost(int32, optional, tag = "2")]
    pub sample_time_offset_ms: Option<i32>,
    #[prost(message, repeated, tag = "5")]
    pub metadata: Vec<MetadataItem>,
    #[prost(int32, optional, tag = "7")]
    pub count: Option<i32>,
}

#[derive(Message)]
pub struct MetadataItem {
    #[prost(int32, required, tag = "1")]
    pub name_hash_index: i32,
    #[prost(sint64, optional, tag = "2")]
    pub value: Option<i64>,
    #[prost(sint64, optional, tag = "3")]
    pub key: Option<i64>,
}
