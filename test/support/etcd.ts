import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Etcd3 } from "etcd3";
import { Lab, until } from "./lab.js";

async function listening(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer());
  const ports = await Promise.all(servers.map(listening));
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Real etcd members on loopback, and the daemons of a pool on them. */
export class EtcdPool {
  readonly root: string = mkdtempSync(join(tmpdir(), "fairwarp-etcd-"));
  readonly labs: Lab[] = [];
  urls: string[] = [];
  private members: Array<{ flags: string[]; process: ChildProcess | null }> = [];

  async start(size: number = 1, scheme: string = "http", moreFlags: string[] = []): Promise<this> {
    const ports = await freePorts(2 * size);
    this.urls = ports.slice(0, size).map((port) => `${scheme}://127.0.0.1:${port}`);
    const peerUrls = ports.slice(size).map((port) => `http://127.0.0.1:${port}`);
    this.members = this.urls.map((url, at) => ({
      process: null,
      flags: [
        `--name=m${at}`,
        `--data-dir=${join(this.root, `m${at}`)}`,
        `--listen-client-urls=${url}`,
        `--advertise-client-urls=${url}`,
        `--listen-peer-urls=${peerUrls[at]}`,
        `--initial-advertise-peer-urls=${peerUrls[at]}`,
        `--initial-cluster=${peerUrls.map((peerUrl, other) => `m${other}=${peerUrl}`).join(",")}`,
        ...moreFlags,
      ],
    }));
    await Promise.all(this.members.map((_, at) => this.startMember(at)));
    return this;
  }

  async startMember(at: number): Promise<void> {
    const member = this.members[at]!;
    member.process = spawn("etcd", member.flags, { stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    member.process.stderr!.on("data", (chunk) => {
      log = (log + chunk).slice(-20_000);
    });
    await until(() => /serving (insecure )?client (requests|traffic)/.test(log));
  }

  async killMember(at: number): Promise<void> {
    const member = this.members[at]!;
    if (member.process?.kill("SIGKILL")) await once(member.process, "exit");
    member.process = null;
  }

  /** A copy of a lone member's data, which is stopped meanwhile. Returns its folder. */
  async backup(): Promise<string> {
    const [folder, member] = [mkdtempSync(join(this.root, "backup-")), this.members[0]!.process!];
    member.kill("SIGSTOP");
    cpSync(join(this.root, "m0"), folder, { recursive: true });
    member.kill("SIGCONT");
    return folder;
  }

  /** Starts a lone member again from a backup, or else empty. */
  async restore(backup?: string): Promise<void> {
    await this.killMember(0);
    rmSync(join(this.root, "m0"), { recursive: true });
    if (backup) cpSync(backup, join(this.root, "m0"), { recursive: true });
    await this.startMember(0);
  }

  async ask<T>(question: (client: Etcd3) => Promise<T>, url: string | string[] = this.urls): Promise<T> {
    const client = new Etcd3({ hosts: url });
    return question(client).finally(() => client.close());
  }

  async leader(): Promise<number> {
    const statuses = await Promise.all(this.urls.map((url) => this.ask((client) => client.maintenance.status(), url)));
    return statuses.findIndex(({ header, leader }) => header.member_id === leader);
  }

  /** A daemon with a home of its own. */
  add(node: string, flags: string[] = [], urls: string[] = this.urls): Promise<Lab> {
    const lab = new Lab();
    this.labs.push(lab);
    return lab.serve(["--etcd", urls.join(","), "--node", node, ...flags]);
  }

  async close(): Promise<void> {
    await Promise.all(this.labs.map((lab) => lab.close()));
    await Promise.all(this.members.map((_, at) => this.killMember(at)));
    rmSync(this.root, { recursive: true, force: true });
  }
}

/** A way to etcd that can be cut, after which it swallows everything as a broken network would. */
export class Link {
  urls: string[] = [];
  private isCut: boolean = false;
  private readonly servers: Server[] = [];
  private readonly sockets: Set<Socket> = new Set();

  async to(urls: string[]): Promise<this> {
    for (const url of urls) {
      const server = createServer((near) => {
        const far = connect(Number(new URL(url).port), "127.0.0.1");
        for (const [from, to] of [
          [near, far],
          [far, near],
        ] as const) {
          this.sockets.add(from.setNoDelay());
          from.on("data", (chunk) => this.isCut || to.write(chunk));
          from.on("error", () => {}).on("close", () => this.isCut || to.destroy());
        }
      });
      this.servers.push(server);
      this.urls.push(`http://127.0.0.1:${await listening(server)}`);
    }
    return this;
  }

  cut(): void {
    this.isCut = true;
  }

  mend(): void {
    this.isCut = false;
    for (const socket of this.sockets) socket.destroy();
    this.sockets.clear();
  }

  close(): void {
    this.mend();
    for (const server of this.servers) server.close();
  }
}
