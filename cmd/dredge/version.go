package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core"
	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/runners"
)

// releaseVersion is set by the linker in a release archive. Otherwise the version
// is the module's.
var releaseVersion string

func versionLine() string {
	version := releaseVersion
	if build, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, build.Main.Version)
	}
	return fmt.Sprintf("dredge %s (%s/%s, %s, Beam %s)", cmp.Or(version, "(devel)"), runtime.GOOS, runtime.GOARCH, runtime.Version(), core.SdkVersion)
}

func addVersion(root *cobra.Command, console *ui.Console) {
	root.Version = versionLine()
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the release, and the system that it is built for",
		Args:  onlyFlags,
		Run:   func(*cobra.Command, []string) { console.Printf("%s\n", root.Version) },
	})
}

// flagChoices are the values that shells offer.
var flagChoices = map[string][]string{
	"runner":           {runners.Direct, runners.Prism, runners.Dataflow, runners.Flink, runners.Universal},
	"environment_type": {runners.Docker, runners.Process, runners.External, runners.Loopback},
	"log_format":       {"text", "json"},
	"output":           {"text", "json"},
}

func addCompletions(root *cobra.Command) {
	for _, command := range root.Commands() {
		for name, choices := range flagChoices {
			// It fails only for a command that lacks the flag.
			_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	}
}
