//! Gives JavaScript's frames the files and lines that a source map beside their script has for them.

use std::fs::File;
use std::io::Read as _;
use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context as _, Result, anyhow, ensure};
use profiler_proto::{Batch, Line, anonymous};
use rustc_hash::FxHashMap;
use sourcemap::DecodedMap;

use crate::frames::runtimes;
use crate::stacks::file_name;
use crate::text::printable;

const MOST_BYTES: u64 = 128 << 20;
const SCRIPT_ENDINGS: [&str; 3] = [".js", ".mjs", ".cjs"];

/// Each script is looked at once.
#[derive(Default)]
pub struct SourceMaps {
    by_script: FxHashMap<String, Option<SourceMap>>,
    /// Safe to print.
    pub warnings: Vec<String>,
}

struct SourceMap {
    map: DecodedMap,
    folder: PathBuf,
    modified_unix_ns: u64,
}

impl SourceMaps {
    pub fn apply(&mut self, batch: &mut Batch) {
        let is_v8 =
            Vec::from_iter(batch.modules.iter().map(|it| runtimes::of_module(batch, it) == "v8"));
        if !is_v8.contains(&true) {
            return;
        }
        let (mut frames, mut added) = (std::mem::take(&mut batch.frames), FxHashMap::default());
        let of_v8 = frames.iter_mut().filter(|frame| is_v8[frame.module as usize]);
        for line in of_v8.flat_map(|frame| &mut frame.lines).filter(|line| line.column > 0) {
            let Some(map) = self.map_of(batch.string(line.file), batch.end_unix_ns) else {
                continue;
            };
            let Some((file, place)) = map.original((line.line, line.column)) else { continue };
            let start =
                anonymous::place_in(batch.string(line.function)).and_then(|it| map.original(it));
            let name = start.map(|(file, place)| anonymous::name(file_name(&file), place));
            let mut string = |text: String| {
                *added.entry(text).or_insert_with_key(|text| {
                    batch.strings.push(text.clone());
                    batch.strings.len() as u32 - 1
                })
            };
            let function = name.map_or(line.function, &mut string);
            // With no column, it is not mapped again if it is read again.
            *line = Line { function, file: string(file), line: place.0, column: 0 };
        }
        batch.frames = frames;
    }

    fn map_of(&mut self, script: &str, recorded_unix_ns: u64) -> Option<&SourceMap> {
        let mut warn = |why: String| {
            self.warnings
                .push(printable(&format!("{script} keeps its own lines, since {why}")).into());
        };
        if !self.by_script.contains_key(script) {
            let found = SourceMap::beside(script)
                .map_err(|error| warn(format!("its source map cannot be read: {error:#}")));
            self.by_script.insert(script.into(), found.ok().flatten());
        }
        let map = self.by_script.get_mut(script)?;
        if map.take_if(|map| map.modified_unix_ns > recorded_unix_ns).is_some() {
            warn(
                "it has changed after the recording. Copy builds with their times, as `cp -p` does"
                    .into(),
            );
        }
        map.as_ref()
    }
}

/// A recording may name any path, so only a plain file is opened.
fn read(path: &Path) -> Result<(String, u64)> {
    ensure!(path.is_file(), "{} is no file", path.display());
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let modified = file.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    let len = file.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(len as u64 <= MOST_BYTES, "{} is larger than 128 MiB", path.display());
    Ok((encoding_rs::UTF_8.decode(&bytes).0.into_owned(), modified.as_nanos() as u64))
}

impl SourceMap {
    /// The one that the script names or holds, or else `SCRIPT.map`.
    fn beside(script: &str) -> Result<Option<Self>> {
        let path = Path::new(script);
        let is_script = path.is_absolute() && SCRIPT_ENDINGS.iter().any(|it| script.ends_with(it));
        let Some((text, modified_unix_ns)) = is_script.then(|| read(path).ok()).flatten() else {
            return Ok(None);
        };
        let folder = path.parent().unwrap_or(path);
        let named = text
            .rsplit_once("//# sourceMappingURL=")
            .and_then(|(_, rest)| rest.split_whitespace().next());
        if let Some(data) = named.and_then(|it| it.strip_prefix("data:")?.split_once(";base64,")) {
            let map =
                sourcemap::decode_data_url(&format!("data:application/json;base64,{}", data.1))?;
            return Ok(Some(Self { map, folder: folder.into(), modified_unix_ns }));
        }
        let named = named
            .map(|it| folder.join(&*percent_encoding::percent_decode_str(it).decode_utf8_lossy()));
        let Some(path) =
            named.into_iter().chain([format!("{script}.map").into()]).find(|it| it.exists())
        else {
            return Ok(None);
        };
        let map =
            sourcemap::decode_slice(read(&path)?.0.as_bytes()).map_err(|error| anyhow!("{error}"));
        let map = map.with_context(|| format!("build {} again", path.display()))?;
        Ok(Some(Self { map, folder: path.parent().unwrap_or(folder).into(), modified_unix_ns }))
    }

    /// Places are a line and a column, counted from 1.
    fn original(&self, (line, column): (u32, u32)) -> Option<(String, (u32, u32))> {
        let (line, column) = (line.checked_sub(1)?, column.checked_sub(1)?);
        // What the compiler has added of its own, such as helpers, is not a part of the line before.
        let is_on_line = |token: &sourcemap::Token| {
            token.get_dst_line() == line || !matches!(self.map, DecodedMap::Regular(_))
        };
        let token = self.map.lookup_token(line, column).filter(is_on_line)?;
        let source = token.get_source()?;
        let file = match source.strip_prefix("file://") {
            None if source.contains("://") => source.into(),
            path => without_dots(&self.folder.join(path.unwrap_or(source))),
        };
        Some((
            file,
            (token.get_src_line().saturating_add(1), token.get_src_col().saturating_add(1)),
        ))
    }
}

fn without_dots(path: &Path) -> String {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain.to_string_lossy().into_owned()
}
