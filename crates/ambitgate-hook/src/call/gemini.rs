//! Gemini CLI's tools.

use std::path::Path;

use ambitgate::lease::{Access, ActionKind};
use percent_encoding::percent_decode_str;

use super::{Known, ToolCall, expanded, fetch_of};
use crate::need::{Need, Uncheckable};
use crate::needs::Needs;
use crate::search::{self, Filter, Search};

impl ToolCall {
    pub(super) fn gemini(&self, needs: &mut Needs) -> Known {
        match self.tool_name.as_str() {
            "run_shell_command" => {
                self.directories("/dir_path")?.iter().try_for_each(|it| self.bash(it, needs))?;
            }
            "read_file" => needs.extend(self.file(self.text("/file_path")?, Access::Read)),
            "write_file" => needs.extend(self.file(self.text("/file_path")?, Access::Write)),
            "replace" => needs.extend(self.edited(self.replaced()?)),
            "list_directory" => {
                needs.extend(self.directories("/dir_path")?.into_iter().map(Need::Read))
            }
            "glob" => {
                for directory in self.directories("/dir_path")? {
                    needs.extend(search::listed(&directory, &expanded(self.text("/pattern")?))?);
                }
            }
            "grep_search" => {
                let mut filter = Filter::of_grep(self.optional("/include_pattern")?, None);
                filter.skips_ignored = self.tool_input["no_ignore"] != true;
                for root in self.directories("/dir_path")? {
                    needs.extend([Need::Read(root.clone())]);
                    needs.search(Search::of_tool(root, &self.cwd, filter.clone())?);
                }
            }
            "read_many_files" => {
                self.texts("include").try_for_each(|it| self.read_many(it, needs))?
            }
            "web_fetch" => {
                let words = self.texts("prompt").flat_map(str::split_whitespace);
                let urls = words.filter(|word| word.contains("://")).chain(self.texts("url"));
                needs.extend(urls.map(fetch_of));
            }
            _ => self.other_tool(needs),
        }
        Ok(())
    }

    /// Gemini CLI takes a file's URL too, decodes `%2E`, and drops an `@` that names nothing.
    pub(super) fn as_gemini_reads(&self, text: &str) -> String {
        let text = text.replace('\0', "");
        let first = text.split(['/', '\\']).next().unwrap_or_default();
        let path = match text.strip_prefix('@') {
            Some(rest) if first == "@" || !self.cwd.join(first).exists() => {
                rest.trim_start_matches(['/', '\\'])
            }
            _ => text.strip_prefix("file://").unwrap_or(&text),
        };
        percent_decode_str(path).decode_utf8().map_or(path.into(), String::from)
    }

    /// Given a relative path that names nothing, the tool edits any file whose path ends so.
    fn replaced(&self) -> Known<&str> {
        let file = self.text("/file_path")?;
        let is_plain = Path::new(file).is_absolute()
            || self.tool_input["old_string"] == ""
            || self.cwd.join(self.as_gemini_reads(file)).exists();
        let why = "there is no such file; give its whole path from the top of the project";
        is_plain.then_some(file).ok_or_else(|| Uncheckable::new(ActionKind::Write, why))
    }

    fn read_many(&self, pattern: &str, needs: &mut Needs) -> Known {
        let pattern = expanded(pattern);
        needs.extend(search::listed(&self.cwd, &pattern)?);
        let (fixed, wild) = search::split_pattern(&pattern);
        let mut globs = Vec::from_iter((!wild.is_empty()).then(|| format!("/{wild}")));
        let anywhere = self.texts("exclude").filter(|glob| glob.starts_with("**/"));
        globs.extend(anywhere.map(|glob| format!("!{glob}")));
        let root = self.cwd.join(fixed);
        needs.search(Search::of_tool(root.clone(), &root, Filter { globs, ..Filter::default() })?);
        Ok(())
    }
}
