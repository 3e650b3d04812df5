// Package broker keeps one namespace's queues, topics, buffers and hubs, with
// the semantics of Azure Service Bus. It knows no protocol, no storage engine
// and no keys: front ends translate and authorise.
//
// [Open] gives a [Broker], whose [Entity] values are found by path. Messages
// are sent to an Entity and taken from one of its [Source] values: the queue
// itself, or one of its dead-letter queues.
//
// # Commits
//
// An operation changes the index in memory and stages its writes in the current
// group. One goroutine commits group after group. Only then do a group's
// callbacks run, one at a time and in the order of staging. Deliveries are
// callbacks too, so nothing is acknowledged or handed out before it is on disk.
// Memory thus runs ahead of the store, which is safe because a failed commit
// stops the broker for good; its owner opens a new one.
//
// Callbacks may call any method that does not wait (those without a context,
// except Broker.Close), and must not block. No callback runs inside the call
// that was given it. A method that returns an error never calls its callback.
//
// One mutex guards the index. It is never held across I/O, a callback, the
// encoding of a message or the running of filters, and long jobs give it up
// between slices of their work.
//
// Locks are not stored. After a restart a locked message is available again,
// and that delivery is not counted.
//
// # Keys
//
// Every key starts with 'm', the namespace and '/'. Numbers are big-endian.
//
//	'd' entity                  its definition, in JSON
//	'd' entity name             a subscription's rule, in JSON
//	'e'                         the epoch, on which every commit is fenced
//	'i' entity 'a'              a mark: it was deleted, and its packs are being released
//	'i' entity 'c'              its last sequence number and time of access
//	'i' entity 'm' page         up to 32 entries: each a message's state, and where its bytes are
//	'i' entity 's' session      a session's state: when it was set, and where its bytes are
//	'i' entity 'u' time digest  a message id, for duplicate detection
//	'l' entity                  a hub's events: see [EventHub]
//	'p' pack                    bytes of messages
//	'p' pack piece              the rest of a large one, by the MiB
//	'w'                         a mark: pieces were written ahead of a commit
//
// Opening reads everything but the packs. A pack holds up to 64 messages that
// one queue or topic took in one commit, and is numbered by one counter for the
// namespace, so bodies are written in key order however many entities are busy.
// Entries share a message's bytes: a topic stores them once, and dead-lettering
// moves none. What a rule's action or a receiver changes in a message is kept
// as a patch, a second small message in a pack. A pack is deleted with its last
// entry, and rewritten without its dead messages if they linger.
package broker
