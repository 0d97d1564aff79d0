package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/runners"
)

// clusterFlagGroups returns the flags of the cluster runners, under their headings.
// They are named as Beam names them.
func clusterFlagGroups(options *runners.Options) []*pflag.FlagSet {
	shared, c := pflag.NewFlagSet("Every cluster", pflag.ContinueOnError), &options.Cluster
	shared.StringVar(&c.JobName, "job_name", "", "the job's `name` (default dredge-COMMAND-RUN)")
	shared.StringVar(&c.TempLocation, "temp_location", "", "a folder's `URI`, where workers record a run that has no --audit_log")
	shared.StringVar(&c.WorkerBinary, "worker_binary", "", "the `path` of this release built for the workers' system (default this program)")
	positiveFlag(shared, &c.Workers, "num_workers", "Dataflow's first number of workers, or Flink's parallelism")
	shared.StringSliceVar(&c.Experiments, "experiments", nil, "the runner's experiments, as a comma-separated `list`")
	shared.StringArrayVar(&c.RunnerOptions, "runner_option", nil, "any other pipeline option of Beam's runner, as `name=value`; repeatable")
	shared.Var((*timeout)(&c.StopTimeout), "stop_timeout", "the `time` that each stage of stopping the job may take (default 2m, and on Dataflow 15m)")
	boolFlag(shared, &c.Async, "async", "print the job's id once it is accepted, and leave it running")
	shared.StringVar(&options.ID, "attach", "", "submit nothing, but follow the job of this `run` and print its result; needs that run's other flags")

	dataflow, d := pflag.NewFlagSet("--runner dataflow", pflag.ContinueOnError), &options.Dataflow
	dataflow.StringVar(&d.Project, "project", "", "the Google Cloud project's `id` (required)")
	dataflow.StringVar(&d.Region, "region", "", "the job's `region` (required)")
	dataflow.StringVar(&d.StagingLocation, "staging_location", "", "a gs: folder's `URI` for the worker binary and the pipeline (required)")
	dataflow.StringVar(&d.ServiceAccount, "service_account_email", "", "the workers' service `account`")
	dataflow.StringVar(&d.Network, "network", "", "the workers' `network`")
	dataflow.StringVar(&d.Subnetwork, "subnetwork", "", "the workers' `subnetwork`, as regions/REGION/subnetworks/NAME or a URL")
	boolFlag(dataflow, &d.NoPublicIPs, "no_use_public_ips", "give workers no public address")
	positiveFlag(dataflow, &d.MaxWorkers, "max_num_workers", "the most workers to scale to")
	dataflow.StringVar(&d.Autoscaling, "autoscaling_algorithm", "", "NONE or THROUGHPUT_BASED, as the `algorithm`")
	dataflow.StringVar(&d.MachineType, "worker_machine_type", "", "the workers' machine `type`")
	positiveFlag(dataflow, &d.DiskSizeGB, "disk_size_gb", "each worker's disk")
	dataflow.StringVar(&d.WorkerRegion, "worker_region", "", "the workers' `region`, if it is not the job's")
	dataflow.StringVar(&d.WorkerZone, "worker_zone", "", "the workers' `zone`")
	dataflow.StringVar(&d.FlexRSGoal, "flexrs_goal", "", "FLEXRS_COST_OPTIMIZED delays a batch job for cheaper workers (`goal`)")
	dataflow.StringVar(&d.Image, "sdk_container_image", "", "the workers' container `image` (default Beam's for Go)")
	dataflow.StringVar(&d.KMSKey, "dataflow_kms_key", "", "the Cloud KMS `key` for the job's state")
	dataflow.Var((*labels)(&d.Labels), "labels", "the job's `labels`, as key=value or a JSON object; repeatable")
	dataflow.StringSliceVar(&d.ServiceOptions, "dataflow_service_options", nil, "Dataflow's service options, as a comma-separated `list`")
	boolFlag(dataflow, &d.Update, "update", "replace the running streaming job with the same --job_name")
	dataflow.StringVar(&d.TemplateLocation, "template_location", "", "write the job to this gs: `URI` and do not submit it, as a Flex Template's launcher asks")
	dataflow.StringVar(&d.Endpoint, "dataflow_endpoint", "", "the `URL` of Dataflow's API")
	for alias, name := range map[string]string{"machine_type": "worker_machine_type", "zone": "worker_zone"} {
		dataflow.VarPF(dataflow.Lookup(name).Value, alias, "", "").Hidden = true
	}

	portable, p := pflag.NewFlagSet("--runner flink and universal", pflag.ContinueOnError), &options.Portable
	portable.StringVar(&p.Endpoint, "endpoint", "", "the `host:port` of Beam's job server (required)")
	portable.StringVar(&p.Environment, "environment_type", "", "the `way` that workers are started: docker (default), process, external or loopback")
	portable.StringVar(&p.EnvironmentConfig, "environment_config", "", "for docker an image, for process dredge's path on the workers, for external a pool's host:port (`value`)")
	portable.StringVar(&p.FlinkURL, "flink_url", "", "the `URL` of Flink's REST API, for ending the job (default the job server's --flink-master)")
	boolFlag(portable, &p.SharedFileSystem, "shared_file_system", "accept local paths, since every worker mounts them at the same place")
	return []*pflag.FlagSet{shared, dataflow, portable}
}

// clusterAnnotation marks the flags that "dredge help runners" lists.
const clusterAnnotation = "dredge_cluster"

func addClusterFlags(flags *pflag.FlagSet, options *runners.Options) {
	for _, group := range clusterFlagGroups(options) {
		group.VisitAll(func(flag *pflag.Flag) {
			flag.Annotations = map[string][]string{clusterAnnotation: nil}
			flags.AddFlag(flag)
		})
	}
}

func isClusterFlag(flag *pflag.Flag) bool {
	_, marked := flag.Annotations[clusterAnnotation]
	return marked
}

// resolveCluster accepts the spellings of Beam's other SDKs, and gives a new run its id.
func resolveCluster(options runners.Options) runners.Options {
	options.Runner = strings.TrimSuffix(strings.ToLower(options.Runner), "runner")
	if options.Runner == "portable" {
		options.Runner = runners.Universal
	}
	options.Portable.Environment = strings.ToLower(options.Portable.Environment)
	if options.Cluster.Attach = options.ID != ""; !options.Cluster.Attach {
		options.ID = runners.NewID()
	}
	return options
}

// addRunnersHelp moves the cluster flags from each command's help, which they
// would swamp, to a topic of their own. Shells still complete them.
func addRunnersHelp(root *cobra.Command) {
	text := "Every command that takes --runner can run on a cluster, and then takes these flags too.\n"
	for _, group := range clusterFlagGroups(new(runners.Options)) {
		group.SortFlags = false
		text += fmt.Sprintf("\n%s:\n%s", group.Name(), group.FlagUsages())
	}
	root.AddCommand(&cobra.Command{Use: "runners", Short: "Flags for Dataflow, Flink and other clusters", Long: text})
	printUsage := root.UsageFunc()
	root.SetUsageFunc(func(command *cobra.Command) error {
		command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Hidden || isClusterFlag(flag) })
		return printUsage(command)
	})
}

// labels takes key=value, and the JSON object that Beam's flag takes.
type labels map[string]string

func (l *labels) Set(text string) error {
	given := map[string]string{}
	if key, value, ok := strings.Cut(text, "="); ok && key != "" && !strings.HasPrefix(key, "{") {
		given[key] = value
	} else if json.Unmarshal([]byte(text), &given) != nil {
		return errors.New(`write key=value, or {"key": "value"}`)
	}
	if *l == nil {
		*l = labels{}
	}
	maps.Copy(*l, given)
	return nil
}

func (l *labels) String() string { return "" }
func (l *labels) Type() string   { return "labels" }

// printDetached is the result of a command that leaves its job running.
func printDetached(console *ui.Console, asJSON bool, job runners.Job) {
	if asJSON {
		_ = console.SetResult(job) // It holds only text and a boolean.
		return
	}
	if job.Template != "" {
		console.Printf("Wrote the job %s to %s.\n", job.Name, ui.Name(job.Template))
	} else {
		console.Printf("Submitted the job %s as %s.\n", job.Name, job.ID)
	}
	if job.Console != "" {
		console.Printf("Console: %s\n", job.Console)
	}
	console.Printf("For its result, run the same command with --attach %s\n", job.Run)
}
