import { execFileSync, spawnSync } from "node:child_process";

function ip(...words: string[]): void {
  execFileSync("ip", words, { stdio: "pipe" });
}

/** Machines as network namespaces around a switch in one more, so that nothing touches the host's own network. */
export class NamespaceNetwork {
  private readonly stem: string = `fairwarp-${process.pid}`;
  private readonly made: string[] = [];

  static get isPossible(): boolean {
    return (
      process.getuid!() === 0 &&
      spawnSync("unshare", ["--net", "ip", "link", "add", "name", "trial", "type", "veth"]).status === 0
    );
  }

  /** Machine 1 is 10.77.0.1 on eth0, and so on. */
  open(size: number): void {
    const hub = this.add("switch");
    ip("-n", hub, "link", "add", "bridge0", "up", "type", "bridge");
    for (let machine = 1; machine <= size; machine++) {
      const own = this.add(String(machine));
      ip("-n", hub, "link", "add", `port${machine}`, "type", "veth", "peer", "name", "eth0", "netns", own);
      ip("-n", hub, "link", "set", `port${machine}`, "master", "bridge0", "up");
      ip("-n", own, "address", "add", `${this.addressOf(machine)}/24`, "dev", "eth0");
      for (const link of ["lo", "eth0"]) ip("-n", own, "link", "set", link, "up");
    }
  }

  addressOf(machine: number): string {
    return `10.77.0.${machine}`;
  }

  /** The words that run a command on that machine. Unlike `ip netns exec`, they leave its cgroups mounted. */
  on(machine: number): string[] {
    return ["nsenter", `--net=/run/netns/${this.stem}-${machine}`];
  }

  setPlugged(machine: number, isPlugged: boolean): void {
    ip("-n", `${this.stem}-switch`, "link", "set", `port${machine}`, isPlugged ? "up" : "down");
  }

  close(): void {
    for (const name of this.made) ip("netns", "delete", name);
  }

  private add(ending: string): string {
    const name = `${this.stem}-${ending}`;
    ip("netns", "add", name);
    this.made.push(name);
    return name;
  }
}
