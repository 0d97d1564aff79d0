package main

import "github.com/lakedredge/dredge/internal/field"

func init() { field.Spell(flagOfField) }

// flagOfField has the flag for each config field that the library's messages name.
// Fluss's flags are spelled as its action spells them.
var flagOfField = map[string]string{
	"Warehouse": "--warehouse", "Database": "--database", "Table": "--table", "AllDatabases": "--all_databases", "Path": "--path",
	"IncludingDatabases": "--including_databases", "IncludingTables": "--including_tables", "ExcludingTables": "--excluding_tables",
	"Tables.Settings": "--catalog_conf", "Store.Settings": "--catalog_conf",
	"fluss.Selection.AllDatabases": "--all-databases", "DroppedTables": "--allow-clean-orphan-tables", "DroppedPartitions": "--allow-clean-orphan-partitions",

	"DryRun": "--dry_run", "Plan": "--plan", "Trash": "--trash", "TableOptions": "--table_conf",
	"AllowRecentCutoff": "--allow_recent_cutoff", "CleanExternalPaths": "--clean_external_paths", "DeleteUnrecognized": "--delete_unrecognized", "MaxDeleteFraction": "--max_delete_fraction",
	"RetainMin": "--retain_min", "RetainMax": "--retain_max", "WriterTimeRetained": "--writer_time_retained", "KeepSnapshots": "--keep_snapshots",
	"At.Snapshot": "--snapshot", "At.Tag": "--tag", "Partitions": "--partition", "Where": "--where",
	"PartitionIdleTime": "--partition_idle_time", "Guard.Kind": "--commit_guard", "compact.Stream": "--streaming", "MetricsAddr": "--metrics_addr",

	"Policy": "--policy", "Strategy": "--compact_strategy", "Buckets": "--buckets", "OtherCompactorStopped": "--other_compactor_stopped",

	"Order.Strategy": "--order_strategy", "Order.Columns": "--order_by",

	"Duties":     "--duties",
	"TimeZone":   "--time_zone",
	"ConsumerID": "--consumer_id", "IncludingConsumers": "--including_consumers", "ExcludingConsumers": "--excluding_consumers",

	"Version": "--version", "AllowMissingFiles": "--allow_missing_files", "AllowAllMissing": "--allow_all_missing",

	"TagName": "--tag_name", "TimeRetained": "--time_retained",

	"ExpirationTime": "--expiration_time", "ExpireStrategy": "--expire_strategy", "MaxExpires": "--max_expires", "TimestampPattern": "--timestamp_pattern",

	"Runner": "--runner", "AuditLog": "--audit_log",
	"Cluster.JobName": "--job_name", "Cluster.TempLocation": "--temp_location", "Cluster.WorkerBinary": "--worker_binary",
	"Cluster.Workers": "--num_workers", "Cluster.Experiments": "--experiments", "Cluster.RunnerOptions": "--runner_option",
	"Cluster.StopTimeout": "--stop_timeout", "Cluster.Async": "--async", "Cluster.Attach": "--attach",
	"Dataflow.Project": "--project", "Dataflow.Region": "--region", "Dataflow.StagingLocation": "--staging_location",
	"Dataflow.MaxWorkers": "--max_num_workers", "Dataflow.DiskSizeGB": "--disk_size_gb", "Dataflow.WorkerRegion": "--worker_region",
	"Dataflow.WorkerZone": "--worker_zone", "Dataflow.Autoscaling": "--autoscaling_algorithm", "Dataflow.FlexRSGoal": "--flexrs_goal",
	"Dataflow.Labels": "--labels", "Dataflow.ServiceOptions": "--dataflow_service_options",
	"Dataflow.Update": "--update", "Dataflow.TemplateLocation": "--template_location",
	"Portable.Endpoint": "--endpoint", "Portable.Environment": "--environment_type", "Portable.EnvironmentConfig": "--environment_config",
	"Portable.FlinkURL": "--flink_url", "Portable.SharedFileSystem": "--shared_file_system",
}
