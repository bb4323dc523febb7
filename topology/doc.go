// Package topology runs records through a graph of steps, as Storm does, and
// finishes each only when all that came of it is done.
//
// Add sources and steps to a [Graph], join them with the methods of [Node], and
// give the graph to [New]. A record and the values that descend from it are a
// tree. The record is acked when the whole tree is; a failure or timeout
// anywhere fails it, and it is retried or becomes a dead letter as with any handler.
//
// Steps run in one process. [Node.Repartition] sends values through a Kafka
// topic, so that many processes can run the same graph.
package topology
