package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	dataflowapi "google.golang.org/api/dataflow/v1b3"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/runners"
)

var writeTemplate = flag.Bool("write_template", false, "write the Flex Template's metadata again from the flags")

const templateFile = "../../packaging/dataflow-template.json"

// notParameters are the flags that Dataflow sets for a launch, and those that follow a job.
var notParameters = []string{
	"runner", "project", "region", "job_name", "staging_location", "temp_location", "template_location", "update",
	"async", "attach",
}

// remotePaths are the parameters that workers must be able to reach.
var remotePaths = []string{"audit_log", "file", "path", "plan", "trash", "warehouse"}

// isParameter also leaves out aliases, refused flags and those of the portable runners.
func isParameter(f *pflag.Flag) bool {
	portable := slices.ContainsFunc(clusterFlagGroups(new(runners.Options)), func(group *pflag.FlagSet) bool {
		return strings.Contains(group.Name(), "flink") && group.Lookup(f.Name) != nil
	})
	return !f.Hidden && !portable && !slices.Contains(notParameters, f.Name)
}

func templateMetadata(root *cobra.Command) dataflowapi.TemplateMetadata {
	choice := &dataflowapi.ParameterMetadata{Name: "command", Label: "command", HelpText: "The job to run.", ParamType: "ENUM"}
	uses := map[string][]flagUse{}
	for _, command := range root.Commands() {
		// A template is one job, and maintain launches many.
		if command.Flags().Lookup("runner") == nil || command.Name() == "maintain" {
			continue
		}
		choice.EnumOptions = append(choice.EnumOptions, &dataflowapi.ParameterMetadataEnumOption{Value: command.Name(), Description: command.Short})
		if _, argument, ok := strings.Cut(command.Use, " "); ok {
			uses["file"] = append(uses["file"], flagUse{command.Name(), "the URI of its argument, " + argument, "string"})
		}
		command.Flags().VisitAll(func(f *pflag.Flag) {
			if _, help := pflag.UnquoteUsage(f); isParameter(f) {
				uses[f.Name] = append(uses[f.Name], flagUse{command.Name(), help, f.Value.Type()})
			}
		})
	}
	parameters := []*dataflowapi.ParameterMetadata{choice}
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		parameters = append(parameters, parameterOf(name, uses[name], len(choice.EnumOptions)))
	}
	return dataflowapi.TemplateMetadata{Name: "dredge", Description: root.Short + ".", Parameters: parameters}
}

// flagUse is a flag as one command has it.
type flagUse struct{ command, help, kind string }

// parameterOf makes every parameter text. Dataflow's form fills in a BOOLEAN as false,
// and a command refuses a flag that it does not have.
func parameterOf(name string, uses []flagUse, commands int) *dataflowapi.ParameterMetadata {
	// Nothing follows a template's job, so its audit log is the only record of it.
	p := &dataflowapi.ParameterMetadata{Name: name, Label: name, ParamType: "TEXT", IsOptional: name != "audit_log"}
	var sentences []string
	for rest := slices.Clone(uses); len(rest) > 0; {
		var users []string
		help := rest[0].help
		rest = slices.DeleteFunc(rest, func(use flagUse) bool {
			if use.help == help {
				users = append(users, use.command)
			}
			return use.help == help
		})
		if len(users) == commands {
			users = []string{"every command"}
		}
		sentences = append(sentences, fmt.Sprintf("For %s: %s.", strings.Join(users, ", "), help))
	}
	switch kind := uses[0].kind; {
	case slices.Contains(remotePaths, name):
		p.Regexes = []string{"^(gs|s3|s3a|oss)://.+$"}
	case kind == "bool":
		p.Regexes, sentences = []string{"^(true|false)$"}, append(sentences, "Write true or false.")
	case kind == "stringArray":
		sentences = append(sentences, "Write several as a JSON array.")
	}
	p.HelpText = strings.Join(sentences, " ")
	return p
}

// Dataflow refuses a parameter that a template's metadata does not declare.
func TestTemplateDeclaresEveryFlag(t *testing.T) {
	want, err := json.MarshalIndent(templateMetadata(newRootCommand(ui.NewConsole(nil, nil))), "", "  ")
	check(t, err)
	if want = append(want, '\n'); *writeTemplate {
		check(t, os.WriteFile(templateFile, want, 0o644))
	}
	got, err := os.ReadFile(templateFile)
	if check(t, err); !bytes.Equal(got, want) {
		t.Error("packaging/dataflow-template.json is out of date. Write it again with:\n" +
			"\tgo test ./cmd/dredge -run TestTemplateDeclaresEveryFlag -write_template")
	}
}

func TestTemplateParametersBecomeACommandLine(t *testing.T) {
	root := newRootCommand(ui.NewConsole(nil, nil))
	parameters := templateMetadata(root).Parameters
	for _, option := range parameters[0].EnumOptions {
		if _, err := unflatten(root, []string{"--command=" + option.Value}); err != nil {
			t.Error(err)
		}
	}
	for _, name := range slices.Concat(remotePaths, []string{"dry_run", "streaming", "allow_delete_manifest", "max_num_workers"}) {
		if !slices.ContainsFunc(parameters, func(p *dataflowapi.ParameterMetadata) bool { return p.Name == name }) {
			t.Errorf("%s is not a parameter", name)
		}
	}
	if args, err := unflatten(root, []string{"--dry_run=true", "--file=gs://lake/plan", "--command=apply"}); fmt.Sprint(args, err) != "[apply gs://lake/plan --dry_run=true] <nil>" {
		t.Errorf("a plan's launch becomes %v, %v", args, err)
	}
}
