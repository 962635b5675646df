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
      # bubblewrap needs user namespaces and a /proc of its own.
      hostUsers: false
      containers:
        - name: shard
          # Yours: testbay, bubblewrap, the agent and the tasks' toolchains.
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
            procMount: Unmasked
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: project
              mountPath: /project
      volumes:
        - name: project
          persistentVolumeClaim:
            claimName: testbay-project
