//! What an agent's JavaScript asks for. This reads only enough to tell code from strings.

/// The calls in a script such as `text(await tools.exec_command({cmd: "ls"}))`.
#[derive(Default)]
pub(super) struct Script<'a> {
    pub(super) tools: Vec<&'a str>,
    /// Each string that is given the name `cmd`.
    pub(super) commands: Vec<String>,
}

impl<'a> Script<'a> {
    pub(super) fn read(mut rest: &'a str) -> Self {
        let is_in_name = |it: char| it.is_alphanumeric() || matches!(it, '_' | '.');
        let (mut script, mut follows_cmd) = (Self::default(), false);
        while let Some(next) = rest.chars().next() {
            if matches!(next, '"' | '\'' | '`') {
                let text = string(&mut rest);
                let is_command = std::mem::replace(&mut follows_cmd, text == "cmd");
                script.commands.extend(is_command.then_some(text));
            } else if rest.starts_with("//") {
                rest = rest.split_once('\n').unwrap_or_default().1;
            } else if is_in_name(next) {
                let name;
                (name, rest) = rest.split_at(rest.find(|it| !is_in_name(it)).unwrap_or(rest.len()));
                script.tools.extend(name.strip_prefix("tools."));
                follows_cmd = name == "cmd";
            } else {
                rest = &rest[next.len_utf8()..];
            }
        }
        script
    }
}

/// Takes the string that `rest` opens with.
fn string(rest: &mut &str) -> String {
    let (mut text, mut characters) = (String::new(), rest.chars());
    let quote = characters.next();
    while let Some(character) = characters.next().filter(|it| Some(*it) != quote) {
        text.extend(match character {
            '\\' => characters.next().map(|it| if it == 'n' { '\n' } else { it }),
            _ => Some(character),
        });
    }
    *rest = characters.as_str();
    text
}
