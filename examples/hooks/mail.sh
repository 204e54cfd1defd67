#!/bin/sh
# A notifyCommand that sends mail through the machine's sendmail.
# A job's --notify-address is its owner's own text, so it is used only if it is one plain address.
to=$FAIRWARP_JOB_USER
if printf '%s\n' "$FAIRWARP_NOTIFY_ADDRESS" | grep -qxE '[[:alnum:]][[:alnum:]._+-]*(@[[:alnum:].-]+)?'; then
  to=$FAIRWARP_NOTIFY_ADDRESS
fi

printf 'To: %s\nSubject: Fairwarp job %s: %s\nAuto-Submitted: auto-generated\nContent-Type: text/plain; charset=utf-8\n\n%s\n' \
  "$to" "$FAIRWARP_JOB_ID" "$FAIRWARP_EVENT" "$FAIRWARP_MESSAGE" |
  PATH=$PATH:/usr/sbin sendmail -i -- "$to"
