/** TLS in which each end proves itself by a key that both have, so that no certificate is needed. */
export const PRE_SHARED_KEY_TLS = {
  ciphers: "ECDHE-PSK-CHACHA20-POLY1305",
  minVersion: "TLSv1.2",
  maxVersion: "TLSv1.2",
} as const;
