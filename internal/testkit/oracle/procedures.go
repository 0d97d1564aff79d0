package oracle

// Procedure is a call of one of Paimon's maintenance procedures or actions.
type Procedure struct {
	// Name is Paimon's, such as "expire_tags".
	Name string
	// Args has the components of its record in Procedures.java, or is nil.
	Args any
}

// Run does what the procedure does, without Flink.
func (j *JVM) Run(table Table, p Procedure) error { return j.Call(p.Name, table, p.Args, nil) }

// ExpirePartitions has the arguments of "expire_partitions", whose result is the number
// of partitions that went. A zero field leaves the table's option.
//
//	argv, err := oracle.CommandLine(oracle.Paimon2, "expire_partitions", table, oracle.ExpirePartitions{MaxExpires: 10_000})
type ExpirePartitions struct {
	ExpirationTime, TimestampFormatter, TimestampPattern, ExpireStrategy string
	MaxExpires                                                           int
}

// Duties is the commit of a compaction job, after which Paimon makes automatic tags and
// expires tags, partitions, consumers, snapshots and changelogs. With compact, the job
// first does what [JVM.Compact] does; without, it has found nothing to merge.
func Duties(compact bool) Procedure { return Procedure{"duties", map[string]any{"compact": compact}} }
