# Set the images, the entrypoint, the service account and the node selectors, then: kubectl apply -f rayjob.yaml
# Needs KubeRay 1.5.1 or later.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: trackfleet
spec:
  # Status 1 means that the job finished and some clips failed, which another attempt would not change.
  entrypoint: >-
    sh -c 'trackfleet run s3://my-archive/clips.csv --out s3://my-results/run-1
    -t fleet -t ccft --device cuda --address auto || test $? -eq 1'
  # Each retry is a new cluster, on which the same command resumes from the output.
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
            karpenter.sh/do-not-disrupt: "true"
        spec:
          # The driver lives here, so the head must not be on a spot machine.
          nodeSelector:
            karpenter.sh/capacity-type: on-demand
          # Bound to a cloud role that reaches the buckets, and allowed what Ray's autoscaler needs.
          serviceAccountName: trackfleet
          containers:
            - name: head
              image: trackfleet:latest
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 100
        rayStartParams: {}
        template:
          spec:
            nodeSelector:
              karpenter.sh/capacity-type: spot
            serviceAccountName: trackfleet
            containers:
              - name: worker
                image: trackfleet:latest
                resources:
                  requests: {cpu: "16", memory: 24Gi}
                  limits: {cpu: "16", memory: 24Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: trackfleet
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: trackfleet:gpu
                resources:
                  requests: {cpu: "16", memory: 48Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "16", memory: 48Gi, nvidia.com/gpu: "1"}
