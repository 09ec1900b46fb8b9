// The user's names and colours, with their history. It follows the rules of `kmr legend`.
// Classes count from 0 here, so a class's value in the map is its index plus 1.

class Legend {
  constructor(data, onChange) {
    this.data = data;
    this.onChange = onChange;
    const entries = data.classes.map(({ name, chosen }) => ({ name, colour: chosen }));
    this.history = { past: [], now: entries, future: [] };
    try {
      this.history = JSON.parse(localStorage.getItem(data.key)) ?? this.history;
    } catch {
      this.isForgetful = true;
    }
    this.regroup();
  }

  get entries() {
    return this.history.now;
  }

  // Classes with one name, in any letter case, form a group. The first lends it its spelling.
  regroup() {
    const byName = new Map();
    this.groupOf = this.entries.map(({ name, colour }, index) => {
      const key = name ? folded(name) : index;
      if (!byName.has(key)) byName.set(key, { name, chosen: null, members: [] });
      const group = byName.get(key);
      group.members.push(index);
      group.chosen ??= colour;
      return group;
    });
    this.groups = [...byName.values()];
    const taken = new Set();
    for (const group of this.groups) {
      const first = this.data.classes[group.members[0]];
      const byWord = group.name === first.name ? null : this.colourByWord(group.name);
      group.colour = group.chosen ?? (byWord && !taken.has(byWord) ? byWord : first.colour);
      taken.add(group.colour);
    }
  }

  colourByWord(name) {
    return this.data.wordColours.find(([pattern]) => name && new RegExp(pattern, "i").test(name))?.[1];
  }

  // `names` maps classes to what was typed. Throws an Error that says why a name will not do.
  rename(names) {
    this.change(this.entries.map((entry, index) => (names.has(index) ? { ...entry, name: cleanName(names.get(index)) } : entry)));
  }

  paint(index, colour) {
    const { members } = this.groupOf[index];
    this.change(this.entries.map((entry, other) => (members.includes(other) ? { ...entry, colour } : entry)));
  }

  change(entries) {
    const { past, now } = this.history;
    if (JSON.stringify(entries) !== JSON.stringify(now)) this.moveTo([...past.slice(-99), now], entries, []);
  }

  undo() {
    const { past, now, future } = this.history;
    if (past.length) this.moveTo(past.slice(0, -1), past.at(-1), [now, ...future]);
  }

  redo() {
    const { past, now, future } = this.history;
    if (future.length) this.moveTo([...past, now], future[0], future.slice(1));
  }

  moveTo(past, now, future) {
    this.history = { past, now, future };
    try {
      // Fewer steps are stored than are kept, since all pages from files may share one small quota.
      localStorage.setItem(this.data.key, JSON.stringify({ past: past.slice(-20), now, future: future.slice(0, 20) }));
    } catch {
      this.isForgetful = true;
    }
    this.regroup();
    this.onChange();
  }

  // The model's own text with these classes in it, so that none of its numbers is parsed and written again.
  toFile() {
    const lines = this.groups.map(({ name, chosen, members }) => {
      const clusters = members.flatMap((index) => this.data.classes[index].clusters).sort((a, b) => a - b);
      return `    ${JSON.stringify({ name, color: chosen, clusters })}`;
    });
    return this.data.model.join(`[\n${lines.join(",\n")}\n  ]`);
  }
}

function folded(name) {
  return name.toUpperCase().toLowerCase();
}

function cleanName(text) {
  const name = text.normalize("NFC").trim().replace(/\s+/g, " ");
  if (/[\p{Cc}\p{Cs}\p{Cn}]/u.test(name)) throw new Error("A name takes only printable characters.");
  if (["nodata", "reject"].includes(folded(name))) throw new Error(`Every map has a value called ${name}. Choose another name.`);
  return name || null;
}
