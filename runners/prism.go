package runners

import (
	"context"
	"os"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/options/jobopts"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal/extworker"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal/runnerlib"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"

	"github.com/lakedredge/dredge/internal/prismserver"
)

// executeOnPrism submits p without Beam's global flags, which concurrent runs
// would share.
func executeOnPrism(ctx context.Context, p *beam.Pipeline) error {
	endpoint, err := prismserver.Endpoint()
	if err != nil {
		return err
	}
	edges, _, err := p.Build()
	if err != nil {
		return err
	}
	workersCtx, endWorkers := context.WithCancel(ctx)
	defer endWorkers()
	workers, err := extworker.StartLoopback(workersCtx, 0)
	if err != nil {
		return err
	}
	defer func() {
		stop := func() { _ = workers.Stop(workersCtx) } // It cannot fail.
		if ctx.Err() == nil {
			stop()
		} else {
			// Prism may have yet to ask for a worker, and panics if nothing answers.
			time.AfterFunc(time.Minute, stop)
		}
	}()
	environment, err := graphx.CreateEnvironment(ctx, graphx.URNEnvExternal, workers.EnvironmentConfig)
	if err != nil {
		return err
	}
	model, err := graphx.Marshal(edges, &graphx.Options{Environment: environment})
	if err != nil {
		return err
	}
	conn, err := grpcx.Dial(ctx, endpoint, 2*time.Minute)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // the job has its result by then
	client := jobpb.NewJobServiceClient(conn)
	// An interrupt must not lose the id of a job that has started.
	id, err := submitToPrism(context.WithoutCancel(ctx), client, model)
	if err != nil {
		return err
	}
	if err = runnerlib.WaitForCompletion(ctx, client, id); err != nil {
		// A job that only loses its worker can keep a core busy for each bundle, for good.
		_, _ = client.Cancel(context.WithoutCancel(ctx), &jobpb.CancelJobRequest{JobId: id})
	}
	return err
}

func submitToPrism(ctx context.Context, client jobpb.JobServiceClient, model *pipepb.Pipeline) (id string, _ error) {
	// Loopback workers need no binary, but Beam stages one.
	const binary = os.DevNull
	if err := runnerlib.UpdateGoEnvironmentWorker(binary, model); err != nil {
		return "", err
	}
	id, artifacts, token, err := runnerlib.Prepare(ctx, client, model, &runnerlib.JobOptions{
		Name: jobopts.GetJobName(),
		// With splitting on, prism silently loses writes to state.
		Experiments: []string{"prism_disable_sdf_split"},
	})
	if err == nil {
		token, err = runnerlib.Stage(ctx, id, artifacts, binary, token)
	}
	if err != nil {
		return "", err
	}
	return runnerlib.Submit(ctx, client, id, token)
}
