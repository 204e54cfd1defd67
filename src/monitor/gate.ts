import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { type Account, type Caller, callerOf, type IdentitySettings } from "../accounts/identity.js";
import type { Tokens } from "../accounts/tokens.js";
import { isLoopback } from "../host/network.js";
import { ForbiddenError, InputError, UnauthenticatedError } from "../model/errors.js";
import { quoted } from "../model/text.js";

export interface GateSettings extends IdentitySettings {
  listen: string;
  node: string;
  viewers?: "anyone" | "token";
  publicUrl?: string;
}

function parseUrl(text: string): URL | null {
  return URL.canParse(text) ? new URL(text) : null;
}

export function tokenIn(headers: IncomingHttpHeaders): string | undefined {
  return (
    /^bearer +(\S+)/i.exec(headers.authorization ?? "")?.[1] ??
    /(?:^|[ ,])bearer\.([\w-]+)/.exec(headers["sec-websocket-protocol"] ?? "")?.[1]
  );
}

/** Decides who may reach the daemon over TCP, and who they are. */
export class PortGate {
  private readonly publicUrl: URL | null;
  private readonly names: Set<string>;

  constructor(
    private readonly settings: GateSettings,
    private readonly tokens: Pick<Tokens, "holderOf">,
  ) {
    const { listen, node, viewers, publicUrl } = settings;
    if (viewers === undefined && (publicUrl !== undefined || !isLoopback(listen))) {
      throw new InputError(
        `At ${publicUrl ?? listen}, other machines could see job and user names. ` +
          "Add --viewers token to ask them for a token, or --viewers anyone to let them.",
      );
    }
    this.publicUrl = publicUrl === undefined ? null : new URL(publicUrl);
    const names = ["localhost", listen, node, hostname(), this.publicUrl?.hostname ?? "localhost"];
    this.names = new Set(names.map((name) => name.toLowerCase()));
  }

  /** Keeps out other sites' pages, also those that point a name of their own at this machine. An address cannot be. */
  checkSite({ host = "", origin }: IncomingHttpHeaders): void {
    const name = parseUrl(`http://${host}`)?.hostname ?? "";
    if (!this.names.has(name) && !isIP(name.replace(/^\[|\]$/g, ""))) {
      throw new ForbiddenError(`The monitor does not answer to ${quoted(host)}. Name that address with --public-url.`);
    }
    if (origin === undefined) return;
    const from = parseUrl(origin);
    if (from?.host !== host.toLowerCase() && origin !== this.publicUrl?.origin) {
      throw new ForbiddenError(
        `Pages from ${quoted(origin)} may not use this daemon. If that is a proxy, set --public-url.`,
      );
    }
  }

  /** Null for a viewer. */
  async identify(headers: IncomingHttpHeaders): Promise<Caller | null> {
    const account = this.admit(headers);
    return account && callerOf(account, this.settings);
  }

  /** Null without a good token. */
  holderOf(headers: IncomingHttpHeaders): Account | null {
    const token = tokenIn(headers);
    return token === undefined ? null : this.tokens.holderOf(token);
  }

  /** Null for a viewer. A token that is offered must be good, so that its holder learns that it has lapsed. */
  admit(headers: IncomingHttpHeaders): Account | null {
    const token = tokenIn(headers);
    if (token === undefined && this.settings.viewers !== "token") return null;
    const holder = this.holderOf(headers);
    if (holder) return holder;
    const cause = token === undefined ? "Viewing needs a token" : "The token is unknown, expired or revoked";
    throw new UnauthenticatedError(`${cause}. Make one with \`fairwarp token\`.`);
  }
}
