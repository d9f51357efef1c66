mod annotations;
mod cuts;
mod properties;
mod rig;
