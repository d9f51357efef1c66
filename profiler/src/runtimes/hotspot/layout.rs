//! The offsets that naming needs, for the version that runs.

use super::structs::{Lookup, Structs};
use crate::runtimes::Pages;

/// From this version on, no byte of a packed number is 0.
const AVOIDS_ZEROS: u32 = 20;

pub struct Layout {
    /// What is added to each byte of a packed number.
    pub excluded: u8,
    pub method_const: u64,
    pub const_len: u64,
    pub const_words: u64,
    pub const_pool: u64,
    pub const_flags: u64,
    pub const_code_len: u64,
    pub const_name: u64,
    pub pool_len: u64,
    pub pool_count: u64,
    pub pool_class: u64,
    pub source_file: SourceFile,
    pub class_name: u64,
    pub symbol_len: u64,
    pub symbol_body: u64,
    /// How far before a blob the code cache says whether that is in use.
    pub used_before: u64,
    pub compile_id: u64,
    pub blob_method: u64,
    pub scopes: Scopes,
    pub pc_len: u64,
    pub pc_offset: u64,
    pub pc_scope: u64,
}

/// Where the index of a class's file's name is.
pub enum SourceFile {
    InPool(u64),
    InClass(u64),
}

/// Where compiled code has its table of places, the scopes of those, and the methods that they name.
pub enum Scopes {
    /// Until 22. `pcs_end`, `pcs` and `methods` hold offsets from the blob, and `data` an address.
    InBlob { pcs: u64, pcs_end: u64, data: u64, methods: u64 },
    /// `pcs` and `data` hold offsets in a block of their own.
    Apart { block: u64, block_len: u64, pcs: u64, data: u64, methods: Methods },
}

pub enum Methods {
    /// At the sum of two offsets from the blob.
    InBlob(u64, u64),
    /// From 25: at an address and an offset.
    Apart(u64, u64),
}

impl Layout {
    pub fn new(structs: &Structs, major: u32) -> Lookup<Self> {
        let at = |names| structs.at(names);
        let pcs = at("nmethod::_scopes_pcs_offset")?;
        let scopes = match at("nmethod::_immutable_data") {
            Ok(block) => Scopes::Apart {
                block,
                block_len: at("nmethod::_immutable_data_size")?,
                pcs,
                data: at("nmethod::_scopes_data_offset")?,
                methods: match at("CodeBlob::_mutable_data") {
                    Ok(address) => Methods::Apart(address, at("CodeBlob::_relocation_size")?),
                    Err(_) => Methods::InBlob(
                        at("CodeBlob::_data_offset")?,
                        at("nmethod::_metadata_offset")?,
                    ),
                },
            },
            Err(_) => Scopes::InBlob {
                pcs,
                pcs_end: at("nmethod::_dependencies_offset")?,
                data: at("CompiledMethod::_scopes_data_begin")?,
                methods: at("nmethod::_metadata_offset")?,
            },
        };
        let in_pool = at("ConstantPool::_source_file_name_index").map(SourceFile::InPool);
        Ok(Self {
            excluded: (major >= AVOIDS_ZEROS).into(),
            method_const: at("Method::_constMethod")?,
            const_len: structs.size("ConstMethod")?,
            const_words: at("ConstMethod::_constMethod_size")?,
            const_pool: at("ConstMethod::_constants")?,
            const_flags: at("ConstMethod::_flags._flags ConstMethod::_flags")?,
            const_code_len: at("ConstMethod::_code_size")?,
            const_name: at("ConstMethod::_name_index")?,
            pool_len: structs.size("ConstantPool")?,
            pool_count: at("ConstantPool::_length")?,
            pool_class: at("ConstantPool::_pool_holder")?,
            source_file: in_pool.or_else(|_| {
                at("InstanceKlass::_source_file_name_index").map(SourceFile::InClass)
            })?,
            class_name: at("Klass::_name")?,
            symbol_len: at("Symbol::_length")?,
            symbol_body: at("Symbol::_body")?,
            used_before: structs.size("HeapBlock")?.wrapping_sub(at("HeapBlock::Header::_used")?),
            compile_id: at("nmethod::_compile_id")?,
            blob_method: at("nmethod::_method CompiledMethod::_method")?,
            scopes,
            pc_len: structs.size("PcDesc")?,
            pc_offset: at("PcDesc::_pc_offset")?,
            pc_scope: at("PcDesc::_scope_decode_offset")?,
        })
    }

    /// A name, in the JVM's own form of UTF-8.
    pub fn symbol(&self, symbol: u64, memory: &mut Pages) -> Option<Vec<u8>> {
        let len: u16 = memory.member(symbol, self.symbol_len)?;
        memory.bytes(symbol.checked_add(self.symbol_body)?, len.into())
    }

    pub fn symbol_in_pool(&self, pool: u64, index: u16, memory: &mut Pages) -> Option<Vec<u8>> {
        let symbol: u64 = memory.member(pool.checked_add(self.pool_len)?, u64::from(index) * 8)?;
        // Old versions keep a flag in the lowest bit.
        self.symbol(symbol & !1, memory)
    }

    pub fn name_of_class(&self, class: u64, memory: &mut Pages) -> Option<Vec<u8>> {
        let symbol = memory.member(class, self.class_name)?;
        self.symbol(symbol, memory)
    }

    /// Takes one packed number off the front. It has up to five bytes, and a low byte ends it.
    pub fn take_number(&self, bytes: &mut &[u8]) -> Option<u32> {
        let mut sum = 0u32;
        for place in 0..5 {
            let byte = *bytes.split_off_first()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.excluded)?) << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }
}
