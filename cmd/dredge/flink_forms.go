package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// This file takes command lines as people have them for Flink.

// addFlinkFlags adds the flags that any of Paimon's actions may be given.
func addFlinkFlags(flags *pflag.FlagSet) {
	// Flink also takes -Dkey=value, which is how a shorthand reads.
	flags.StringArrayP("D", "D", nil, "a Flink `key=value`; only "+runtimeModeKey+"=batch or streaming has an effect, on compaction")
	flags.Var(flags.Lookup("D").Value, "yD", "")
	boolFlag(flags, new(bool), "force_start_flink_job", "")
	for _, name := range []string{"D", "yD", "force_start_flink_job"} {
		flags.Lookup(name).Hidden = name != "D" || flags.Lookup("streaming") == nil
	}
}

// flinkSettings returns those of -D.
func flinkSettings(flags *pflag.FlagSet) (map[string]string, error) {
	if flag := flags.Lookup("D"); flag != nil {
		return parseSettings("D", flag.Value.(pflag.SliceValue).GetSlice())
	}
	return nil, nil
}

// noteFlinkFlags says which of them change nothing.
func noteFlinkFlags(flags *pflag.FlagSet) error {
	settings, err := flinkSettings(flags)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if key != runtimeModeKey {
			warnUnused("D", key)
		} else if flags.Lookup("streaming") == nil && !strings.EqualFold(settings[key], "batch") {
			slog.Warn("this command runs once, whatever " + runtimeModeKey + " says")
		}
	}
	if flags.Changed("force_start_flink_job") {
		slog.Warn("--force_start_flink_job changes nothing; --runner says where the job runs")
	}
	return err
}

// moveFlinkSettings puts the -D settings that precede the command after it.
func moveFlinkSettings(args []string) []string {
	n := 0
	for n < len(args) && (strings.HasPrefix(args[n], "-D") || strings.HasPrefix(args[n], "-yD")) {
		if n++; args[n-1] == "-D" || args[n-1] == "-yD" {
			n++
		}
	}
	if n == 0 || n >= len(args) {
		return args
	}
	moved := []string{args[n]}
	for _, word := range args[:n] {
		if setting, joined := strings.CutPrefix(word, "-yD"); joined && setting != "" {
			word = "-D" + setting
		}
		moved = append(moved, word)
	}
	return append(moved, args[n+1:]...)
}

// lackedActions has Paimon's actions and procedures for which there is no command, with
// the nearest thing if there is one. docs/paimon-actions.md lists them too.
var lackedActions = map[string]string{
	"compact_chain_table": "", "rewrite_file_index": "", "rescale": "", "mark_partition_done": "", "materialize_deletion_vectors": "",
	"reassign_row_id": "", "create_global_index": "", "drop_global_index": "", "repair": "", "purge_files": "",
	"remove_unexisting_manifests": "check prints the repair",
	"repair_earliest_snapshot":    "check prints the repair",
	"replace_tag":                 "use delete_tag, then create_tag",
	"rename_tag":                  "use create_tag on the tag's snapshot, then delete_tag",
	"create_tag_from_timestamp":   "find the id with snapshots, then use create_tag",
	"create_tag_from_watermark":   "find the id with snapshots --wide, then use create_tag",
	"rollback_to_timestamp":       "find the id with snapshots, then use rollback_to",
	"rollback_to_watermark":       "find the id with snapshots --wide, then use rollback_to",
	"rollback_to_as_latest":       "",
	"create_branch":               "", "delete_branch": "", "rename_branch": "", "merge_branch": "", "fast_forward": "",
	"delete": "", "merge_into": "", "data_evolution_merge_into": "", "migrate_table": "", "migrate_database": "", "clone": "", "copy_files": "", "query_service": "",
	"mysql_sync_table": "", "mysql_sync_database": "", "kafka_sync_table": "", "kafka_sync_database": "", "pulsar_sync_table": "",
	"pulsar_sync_database": "", "mongodb_sync_table": "", "mongodb_sync_database": "", "postgres_sync_table": "",
}

// refuseLackedAction returns an error if a word is one of those.
func refuseLackedAction(word string) error {
	advice, lacked := lackedActions[commandName(word)]
	if !lacked {
		return nil
	}
	return fmt.Errorf("dredge does not have Paimon's %s; %s", commandName(word), cmp.Or(advice, "run that one with Flink or Spark"))
}
