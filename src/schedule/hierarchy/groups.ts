/**
 * Gives each machine a group, numbered from 0. A machine keeps the group it had, so one that joins or leaves moves no
 * other. Newcomers, in the order given, fill the lowest-numbered groups that have room.
 */
export function assignGroups<Name>(
  machines: Iterable<Name>,
  previous: ReadonlyMap<Name, number>,
  maxGroupSize: number,
): Map<Name, number> {
  const groupOf = new Map<Name, number>();
  const sizes = new Map<number, number>();
  const hasRoom = (group: number): boolean => (sizes.get(group) ?? 0) < maxGroupSize;
  const join = (machine: Name, group: number): void => {
    groupOf.set(machine, group);
    sizes.set(group, (sizes.get(group) ?? 0) + 1);
  };
  if (!hasRoom(0)) throw new RangeError("A group must be able to hold a machine");

  const newcomers: Name[] = [];
  for (const machine of new Set(machines)) {
    const group = previous.get(machine);
    if (group !== undefined && hasRoom(group)) join(machine, group);
    else newcomers.push(machine);
  }
  let open = 0;
  for (const machine of newcomers) {
    while (!hasRoom(open)) open++;
    join(machine, open);
  }
  return groupOf;
}

/** The members of each group, by its number. A group that all have left is empty. */
export function membersByGroup<Name>(groupOf: ReadonlyMap<Name, number>): Name[][] {
  const members: Name[][] = [];
  for (const [machine, group] of groupOf) {
    while (members.length <= group) members.push([]);
    members[group]!.push(machine);
  }
  return members;
}
