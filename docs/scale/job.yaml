apiVersion: batch/v1
kind: Job
metadata:
  name: testbay
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: shard
          # Yours: testbay, the agent and the tasks' toolchains.
          image: example.com/testbay-runner
          command: [testbay, run, --shard, auto, --keep, failed, -j, "2"]
          workingDir: /project
          env:
            - name: TESTBAY_SHARD_COUNT # the same as `completions`
              value: "4"
            - name: TESTBAY_JOB # a pod that replaces another resumes its shard
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
          securityContext:
            runAsUser: 1000
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: project
              mountPath: /project
      volumes:
        - name: project
          persistentVolumeClaim:
            claimName: testbay-project # ReadWriteMany, as the pods may be on different nodes
