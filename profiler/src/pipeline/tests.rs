//! The pipeline, fed with events and with no kernel behind it.
