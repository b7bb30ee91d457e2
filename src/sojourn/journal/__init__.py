"""Sessions' records in the store.

journals/SESSION/RUN/entries/N.jsonl   the entries, each written once
journals/SESSION/RUN/blobs/DIGEST      text and arguments too large for an entry
journals/SESSION/RUN/files/N-…         the snapshot of the workspace that entry N stored
journals/SESSION/RUN/temporary/…       scratch and sensitive results, deleted at close
journals/SESSION/RUN/outline/N-M       entries N to M in short, so that a long journal is surveyed in a few reads
journals/SESSION/RUN/inherited/NAME    says that the session may hold part of inherited/NAME
journals/SESSION/RUN/claims/N          who came first to a call or a paid request: the attempt, or its sealing
cards/SESSION/RUN                      what finds a session once Temporal has forgotten it
inherited/NAME                         the conversation that a line of forks opened with
threads/SESSION                        the order of the sessions that have had one id
offshoots/RUN/RUN                      the subagents, successors and forks of a session
receipts/EVENT                         the session that an event went to
uploads/ID                             a large message on its way in
workspaces/AGENT                       tells clients that the agent takes files of any type
"""
