# A starting point for a shared server. Copy it to /var/lib/fairwarp/config.yaml, and run `fairwarp reload` after a change.
# Each flag of `fairwarp serve` is a key here, in camelCase.

# Who administers Fairwarp, besides root.
admins: ["@sudo", "@wheel"]

# A job that gives no --time gets a day, and nobody may ask for more than two weeks.
defaultTime: 1d
maxTime: 14d

# A job that gives no --mem is counted by what it uses. Set this to give it a fixed amount instead.
# defaultMem: 4G

# An owner is told when a job has done nothing for two hours. Other actions are swap and end.
idleAfter: 2h
idleAction: warn

# Logs: for each job, for each user and in all.
logLimit: 64M
userLogLimit: 2G
totalLogLimit: 10G

# Limits for users who have none of their own. `fairwarp users set` gives a user their own.
# limits:
#   "@students": { maxRunning: 4, maxCpus: 8, maxGpus: 1, maxMem: 32G }
#   default: { maxGpus: 2 }

# Commands of your own. Fairwarp's examples/hooks folder has one for mail and one for a chat webhook.
# notifyCommand: /usr/local/lib/fairwarp-mail.sh
# prolog: mountpoint -q /home
# epilog: logger -t fairwarp "$FAIRWARP_JOB_ID ended"
